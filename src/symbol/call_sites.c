#include "symbol/call_sites.h"

#include <stdlib.h>
#include <string.h>

#include "base/arch/branch.h"
#include "elf/eh_frame.h"
#include "elf/parser.h"

#define MAX_FUNCTION_BYTES (256 * KIB)
#define CALL_BYTES (2 * sizeof(uint64_t) + 2)
/* None takes fewer than two bytes of code. */
#define MAX_CALLS (MAX_FUNCTION_BYTES / 2)

static void note_function(void *context, const struct eh_function *function)
{
    *(struct elf_range *)context =
        (struct elf_range){.address = function->start, .size = function->limit - function->start};
}

static void put_calls(struct parser_job *job, struct eh_frame *frames, uint64_t address, uint64_t capacity)
{
    struct elf_file *file = job->files[0];
    struct elf_range function = {0};
    if (frames)
        eh_frame_visit(frames, address, address + 1, note_function, &function);

    uint8_t *code = function.size && function.size <= MAX_FUNCTION_BYTES ? malloc(function.size) : NULL;
    bool read = code && elf_file_offset_of(file, function.address, &function.offset) &&
                elf_file_read(file, function.offset, code, function.size) == 0;
    size_t count = 0;
    for (size_t offset = 0; read && offset < function.size && count < capacity;) {
        struct branch branch = branch_decode(code + offset, function.size - offset);
        uint64_t target = function.address + offset + (uint64_t)branch.distance;
        offset += branch.length;
        if (branch.kind == BRANCH_CALL || (branch.kind == BRANCH_JUMP && target - function.address >= function.size)) {
            parser_put_value(job->reply, uint8_t, true);
            parser_put_value(job->reply, uint64_t, function.address + offset - 1);
            parser_put_value(job->reply, uint64_t, target);
            parser_put_value(job->reply, uint8_t, branch.kind == BRANCH_JUMP);
            count++;
        }
    }
    free(code);
    parser_put_value(job->reply, uint8_t, false);
}

/* A true byte comes before each call, and a false one ends a function's. */
static int serve_calls(struct parser_job *job)
{
    uint64_t capacity = cursor_u64(&job->input);
    struct eh_frame *frames = eh_frame_open(job->files[0]);
    while (cursor_left(&job->input))
        put_calls(job, frames, cursor_u64(&job->input), capacity);
    eh_frame_free(frames);
    return 0;
}

struct listing {
    const uint64_t *addresses;
    size_t count;
    size_t capacity;
    size_t call_counts[CODE_MAX_PREFETCHED];
    ARRAY_OF(struct call_site) calls;
    bool lacks_memory;
};

/* Callers pass the calls' addresses on as a lookup's, which have to ascend. */
static bool accept_calls(struct cursor *reply, void *result)
{
    struct listing *listing = result;
    for (size_t i = 0; i < listing->count; i++) {
        uint64_t address = listing->addresses[i], previous = 0;
        for (size_t *count = &listing->call_counts[i]; cursor_u8(reply); ++*count) {
            struct call_site call = {.address = cursor_u64(reply)};
            call.target = cursor_u64(reply);
            call.is_last = cursor_u8(reply);
            if (*count == listing->capacity || (*count && call.address <= previous) ||
                MAX(call.address, address) - MIN(call.address, address) > MAX_FUNCTION_BYTES)
                return false;
            previous = call.address;
            listing->lacks_memory |= !array_push(&listing->calls, call);
        }
    }
    return true;
}

PARSER_REQUEST(calls_request, .name = "a function's calls", .lane = PARSER_LANE_SYMBOLS,
               .deadline_ns = PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = MAX_CALLS * CALL_BYTES + CODE_MAX_PREFETCHED,
               .serve = serve_calls, .accept = accept_calls);

int call_sites_visit(struct elf_file *file, const uint64_t *addresses, size_t count, size_t capacity,
                     calls_visitor *visit, void *context)
{
    uint64_t input[1 + CODE_MAX_PREFETCHED] = {capacity};
    memcpy(input + 1, addresses, count * sizeof(*addresses));
    struct listing listing = {.addresses = addresses, .count = count, .capacity = capacity};
    struct parser_call call = {
        .files = {file}, .input = input, .input_bytes = (1 + count) * sizeof(*input), .result = &listing};
    int code = parser_ask(&calls_request, &call) ? errno : listing.lacks_memory ? ENOMEM : 0;
    for (size_t i = 0, first = 0; !code && i < count; first += listing.call_counts[i++])
        visit(context, addresses[i], listing.call_counts[i] ? listing.calls.items + first : NULL,
              listing.call_counts[i]);
    array_clear(&listing.calls);
    errno = code;
    return code ? -1 : 0;
}

struct copying {
    struct call_site *calls;
    size_t count;
};

static void copy_calls(void *context, uint64_t address UNUSED, const struct call_site *calls, size_t count)
{
    for (struct copying *copying = context; copying->count < count; copying->count++)
        copying->calls[copying->count] = calls[copying->count];
}

ssize_t call_sites_list(struct elf_file *file, uint64_t address, struct call_site *calls, size_t capacity)
{
    struct copying copying = {.calls = calls};
    return call_sites_visit(file, &address, 1, capacity, copy_calls, &copying) == 0 ? (ssize_t)copying.count : -1;
}
