#include "elf/text_search.h"

#include <errno.h>
#include <string.h>

#include "base/macros.h"
#include "elf/parser.h"

#define CHUNK_BYTES (64 * KIB)
#define MAX_SEARCHED_BYTES (32 * MIB)
#define NOT_FOUND UINT8_MAX

static uint8_t find_in_chunk(struct cursor texts, const char *chunk, size_t bytes)
{
    for (uint8_t index = 0; cursor_left(&texts) && index != NOT_FOUND; index++) {
        const char *text = cursor_string(&texts);
        if (memmem(chunk, bytes, text, strlen(text)))
            return index;
    }
    return NOT_FOUND;
}

static int serve(struct parser_job *job)
{
    struct elf_range section = {0};
    elf_file_section(job->files[0], ".rodata", &section);
    char *chunk = malloc(CHUNK_BYTES);
    if (!chunk)
        return ENOMEM;
    uint8_t found = NOT_FOUND;
    for (uint64_t at = 0; found == NOT_FOUND && at < MIN(section.size, MAX_SEARCHED_BYTES);
         at += CHUNK_BYTES - TEXT_SEARCH_MAX_BYTES) {
        size_t bytes = MIN(section.size - at, CHUNK_BYTES);
        if (elf_file_read(job->files[0], section.offset + at, chunk, bytes) < 0)
            break;
        found = find_in_chunk(job->input, chunk, bytes);
    }
    free(chunk);
    parser_put_value(job->reply, uint8_t, found);
    return 0;
}

static bool accept_index(struct cursor *reply, void *index)
{
    *(size_t *)index = cursor_u8(reply);
    return true;
}

PARSER_REQUEST(text_request, .name = "constants", .lane = PARSER_LANE_SEARCH, .deadline_ns = PARSER_USUAL_DEADLINE_NS,
               .max_reply_bytes = 1, .serve = serve, .accept = accept_index);

size_t elf_file_find_text(const struct elf_file *file, const char *const *texts, size_t count)
{
    struct parser_buffer input = {0};
    for (size_t i = 0; i < count; i++)
        parser_put_string(&input, texts[i]);
    size_t index = count;
    struct parser_call call = {
        .files = {file}, .input = input.bytes.items, .input_bytes = input.bytes.count, .result = &index};
    bool is_answered = !input.failed && parser_ask(&text_request, &call) == 0;
    array_clear(&input.bytes);
    return is_answered ? MIN(index, count) : count;
}
