#include "symbol/call_sites.h"

#include <stdlib.h>

#include "base/arch/branch.h"
#include "elf/eh_frame.h"
#include "elf/parser.h"

#define MAX_FUNCTION_BYTES (256 * KIB)
#define CALL_BYTES (2 * sizeof(uint64_t) + 1)
/* None takes fewer than two bytes of code. */
#define MAX_CALLS (MAX_FUNCTION_BYTES / 2)

static void note_function(void *context, const struct eh_function *function)
{
    *(struct elf_range *)context =
        (struct elf_range){.address = function->start, .size = function->limit - function->start};
}

static int serve_calls(struct parser_job *job)
{
    struct elf_file *file = job->files[0];
    uint64_t address = cursor_u64(&job->input);
    uint64_t capacity = cursor_u64(&job->input);
    struct elf_range function = {0};
    struct eh_frame *frames = eh_frame_open(file);
    if (frames)
        eh_frame_visit(frames, address, address + 1, note_function, &function);
    eh_frame_free(frames);

    uint8_t *code = function.size && function.size <= MAX_FUNCTION_BYTES ? malloc(function.size) : NULL;
    bool read = code && elf_file_offset_of(file, function.address, &function.offset) &&
                elf_file_read(file, function.offset, code, function.size) == 0;
    size_t count = 0;
    for (size_t offset = 0; read && offset < function.size && count < capacity;) {
        struct branch branch = branch_decode(code + offset, function.size - offset);
        uint64_t target = function.address + offset + (uint64_t)branch.distance;
        offset += branch.length;
        if (branch.kind == BRANCH_CALL || (branch.kind == BRANCH_JUMP && target - function.address >= function.size)) {
            parser_put_value(job->reply, uint64_t, function.address + offset - 1);
            parser_put_value(job->reply, uint64_t, target);
            parser_put_value(job->reply, uint8_t, branch.kind == BRANCH_JUMP);
            count++;
        }
    }
    free(code);
    return 0;
}

struct listing {
    uint64_t address;
    struct call_site *calls;
    size_t capacity;
    size_t count;
};

/* Callers pass the calls' addresses on as a lookup's, which have to ascend. */
static bool accept_calls(struct cursor *reply, void *result)
{
    struct listing *listing = result;
    while (cursor_left(reply) && listing->count < listing->capacity) {
        struct call_site *call = &listing->calls[listing->count++];
        call->address = cursor_u64(reply);
        call->target = cursor_u64(reply);
        call->is_last = cursor_u8(reply);
        if (MAX(call->address, listing->address) - MIN(call->address, listing->address) > MAX_FUNCTION_BYTES ||
            (listing->count > 1 && call->address <= call[-1].address))
            return false;
    }
    return true;
}

PARSER_REQUEST(calls_request, .name = "a function's calls", .lane = PARSER_LANE_SYMBOLS,
               .deadline_ns = PARSER_USUAL_DEADLINE_NS, .max_reply_bytes = MAX_CALLS * CALL_BYTES, .serve = serve_calls,
               .accept = accept_calls);

ssize_t call_sites_list(struct elf_file *file, uint64_t address, struct call_site *calls, size_t capacity)
{
    uint64_t input[] = {address, capacity};
    struct listing listing = {.address = address, .calls = calls, .capacity = capacity};
    struct parser_call call = {.files = {file}, .input = input, .input_bytes = sizeof(input), .result = &listing};
    return parser_ask(&calls_request, &call) == 0 ? (ssize_t)listing.count : -1;
}
