/* Decodes a code object's table of lines, in each of its three formats. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct python_lines {
    unsigned minor;
    uint32_t first_line;
    const uint8_t *table;
    size_t table_bytes;
};

/* The line of the instruction at this offset in bytes, which is negative before the first. 0 if it has none. */
uint32_t python_line_at(const struct python_lines *lines, int32_t offset);
