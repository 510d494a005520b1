#include "elf/read_buffer.h"

#include <stdlib.h>

#define USUAL_STRING_BYTES 128

void read_buffer_clear(struct read_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = read_buffer_over(buffer->file, buffer->range, buffer->ahead_bytes);
}

static bool fill(struct read_buffer *buffer, uint64_t position, size_t count)
{
    buffer->count = 0;
    if (count > buffer->capacity) {
        read_buffer_clear(buffer);
        buffer->bytes = malloc(count);
        if (!buffer->bytes)
            return false;
        buffer->capacity = count;
    }
    if (elf_file_read(buffer->file, buffer->range.offset + position, buffer->bytes, count) != 0)
        return false;
    buffer->position = position;
    buffer->count = count;
    return true;
}

struct cursor read_buffer_at(struct read_buffer *buffer, uint64_t position, size_t count)
{
    if (position >= buffer->range.size || !count)
        return cursor_over(NULL, 0);
    uint64_t left = buffer->range.size - position;
    count = MIN(count, left);
    bool held = position >= buffer->position && position + count <= buffer->position + buffer->count;
    if (!held && !fill(buffer, position, MAX(count, MIN(buffer->ahead_bytes, left))))
        return cursor_over(NULL, 0);
    return cursor_over(buffer->bytes + (position - buffer->position), count);
}

const char *read_buffer_string(struct read_buffer *buffer, uint64_t position, size_t max_bytes)
{
    for (size_t count = USUAL_STRING_BYTES;; count *= 8) {
        struct cursor cursor = read_buffer_at(buffer, position, MIN(count, max_bytes));
        bool last_try = cursor_left(&cursor) < count;
        const char *text = cursor_string(&cursor);
        if (!cursor.failed)
            return text;
        if (last_try)
            return NULL;
    }
}
