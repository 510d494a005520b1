#include "symbol/reply_writer.h"

#include <string.h>

#include "base/text.h"

/* Without regard to the strings that are there already. */
static size_t most_bytes(const struct code_line *lines, size_t count)
{
    size_t bytes = count * sizeof(struct symbol_reply_line);
    for (size_t i = 0; i < count; i++) {
        const char *texts[] = {lines[i].function, lines[i].system_name, lines[i].file};
        for (size_t j = 0; j < ARRAY_LENGTH(texts); j++)
            bytes += texts[j] ? 3 * strlen(texts[j]) + 1 : 0;
    }
    return bytes;
}

static size_t used_bytes(const struct reply_writer *writer)
{
    return sizeof(struct symbol_reply_header) + writer->lines.count * sizeof(*writer->lines.items) +
           writer->string_bytes;
}

static bool add_string(struct reply_writer *writer, const char *text, uint32_t *number)
{
    size_t length = text ? strlen(text) : 0;
    if (!length)
        return true;
    char *cleaned = NULL;
    if (!text_is_clean(text, length)) {
        text = cleaned = text_clean_copy(text, length);
        if (!cleaned)
            return false;
        length = strlen(cleaned);
    }
    uint32_t next = intern_table_count(&writer->strings);
    uint32_t found = intern_table_add(&writer->strings, text, length);
    free(cleaned);
    writer->string_bytes += found == next ? length + 1 : 0;
    *number = found + 1;
    return found != INTERN_NONE;
}

void reply_writer_add(void *context, size_t address_index, const struct code_line *lines, size_t count)
{
    struct reply_writer *writer = context;
    size_t bytes = most_bytes(lines, count);
    if (bytes > SYMBOL_REPLY_MAX_BYTES - sizeof(struct symbol_reply_header)) {
        writer->trouble |= SYMBOL_TROUBLE_SHED;
        lines += count - 1;
        count = 1;
        bytes = most_bytes(lines, count);
    }
    if (used_bytes(writer) + bytes > SYMBOL_REPLY_MAX_BYTES)
        return;
    size_t first = writer->lines.count;
    for (size_t i = 0; i < count; i++) {
        struct symbol_reply_line line = {
            .address_index = (uint32_t)address_index, .line = lines[i].line, .start_line = lines[i].start_line};
        if (!add_string(writer, lines[i].function, &line.function) ||
            !add_string(writer, lines[i].system_name, &line.system_name) ||
            !add_string(writer, lines[i].file, &line.file) || !array_push(&writer->lines, line)) {
            writer->lines.count = first;
            return;
        }
    }
}

void reply_writer_finish(struct reply_writer *writer, size_t kept_bytes, struct parser_buffer *reply)
{
    struct symbol_reply_header header = {kept_bytes, writer->trouble, (uint32_t)writer->lines.count};
    reply->failed |= !array_reserve(&reply->bytes, used_bytes(writer));
    parser_put(reply, &header, sizeof(header));
    parser_put(reply, writer->lines.items, writer->lines.count * sizeof(*writer->lines.items));
    for (uint32_t i = 0; i < intern_table_count(&writer->strings); i++)
        parser_put_string(reply, intern_table_at(&writer->strings, i));
    array_clear(&writer->lines);
    intern_table_clear(&writer->strings);
}
