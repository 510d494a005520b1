#include "serve/line_reader.h"

#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

ssize_t line_reader_fill(struct line_reader *reader, int fd)
{
    ssize_t got = read(fd, reader->bytes + reader->count, sizeof(reader->bytes) - reader->count);
    reader->count += got > 0 ? (size_t)got : 0;
    return got;
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\t';
}

static bool ends_line(char byte)
{
    return byte == '\n' || byte == '\r' || byte == '\0';
}

static bool copy_trimmed(char *line, const char *bytes, size_t length)
{
    size_t start = length >= 3 && memcmp(bytes, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    while (start < length && is_space(bytes[start]))
        start++;
    while (start < length && is_space(bytes[length - 1]))
        length--;
    memcpy(line, bytes + start, length - start);
    line[length - start] = '\0';
    return start < length;
}

enum line_result line_reader_take(struct line_reader *reader, char line[LINE_MAX_BYTES + 1])
{
    for (;;) {
        size_t length = 0;
        while (length < reader->count && !ends_line(reader->bytes[length]))
            length++;
        if (length == reader->count)
            break;
        bool is_wanted = !reader->is_skipping && copy_trimmed(line, reader->bytes, length);
        reader->is_skipping = false;
        reader->count -= length + 1;
        memmove(reader->bytes, reader->bytes + length + 1, reader->count);
        if (is_wanted)
            return LINE_TAKEN;
    }
    bool has_overflowed = !reader->is_skipping && reader->count == sizeof(reader->bytes);
    reader->is_skipping |= has_overflowed;
    if (reader->is_skipping)
        reader->count = 0;
    return has_overflowed ? LINE_TOO_LONG : LINE_NONE;
}

bool line_reader_peek(const struct line_reader *reader, char line[LINE_MAX_BYTES + 1])
{
    return copy_trimmed(line, reader->bytes, reader->count);
}

void line_reader_end_line(struct line_reader *reader)
{
    reader->bytes[reader->count++] = '\n';
}
