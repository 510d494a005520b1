/* Serves many small reads of one part of a file from a few large ones. Not thread-safe. */
#pragma once

#include "elf/cursor.h"
#include "elf/elf_file.h"

/* Gives -1 unless it can read all of the bytes. */
typedef int byte_reader(const void *origin, uint64_t offset, void *bytes, size_t count);

struct read_buffer {
    byte_reader *read;
    const void *origin;
    struct elf_range range;
    size_t ahead_bytes; /* the least that is read at once */
    uint8_t *bytes;
    size_t capacity;
    uint64_t position; /* of bytes[0] within the range */
    size_t count;
};

struct read_buffer read_buffer_over(const struct elf_file *file, struct elf_range range, size_t ahead_bytes);

/* Frees the memory; the buffer stays usable. */
void read_buffer_clear(struct read_buffer *buffer);

/* `count` bytes from `position` within the range, or as many as it has. They hold until the next call. The cursor has
 * failed if there are none. The caller bounds `count`. */
struct cursor read_buffer_at(struct read_buffer *buffer, uint64_t position, size_t count);

/* The string at `position`, until the next call. NULL if it does not end within `max_bytes`. */
const char *read_buffer_string(struct read_buffer *buffer, uint64_t position, size_t max_bytes);
