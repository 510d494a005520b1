#include "elf/read_buffer.h"

#include <stdlib.h>

#define USUAL_STRING_BYTES 128

static int read_file(const void *file, uint64_t offset, void *bytes, size_t count)
{
    return elf_file_read(file, offset, bytes, count);
}

struct read_buffer read_buffer_over(const struct elf_file *file, struct elf_range range, size_t ahead_bytes)
{
    return (struct read_buffer){.read = read_file, .origin = file, .range = range, .ahead_bytes = ahead_bytes};
}

void read_buffer_clear(struct read_buffer *buffer)
{
    free(buffer->bytes);
    buffer->bytes = NULL;
    buffer->capacity = buffer->count = 0;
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
    if (buffer->read(buffer->origin, buffer->range.offset + position, buffer->bytes, count) != 0)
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
