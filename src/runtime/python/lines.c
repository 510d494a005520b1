#include "runtime/python/lines.h"

/* To 3.9: pairs of steps, in bytes and in lines, each to where a line begins. */
static int64_t line_from_starts(const struct python_lines *lines, int64_t offset)
{
    int64_t line = lines->first_line;
    for (size_t i = 0; i + 1 < lines->table_bytes && (offset -= lines->table[i]) >= 0; i += 2)
        line += (int8_t)lines->table[i + 1];
    return line;
}

/* 3.10: pairs of a range's length and the step to its line. */
static int64_t line_from_ranges(const struct python_lines *lines, int64_t offset)
{
    int64_t line = lines->first_line;
    for (size_t i = 0; i + 1 < lines->table_bytes; i += 2) {
        int8_t step = (int8_t)lines->table[i + 1];
        line += step == INT8_MIN ? 0 : step;
        if ((offset -= lines->table[i]) < 0)
            return step == INT8_MIN ? 0 : line;
    }
    return 0;
}

/* Six bits to a byte, the lowest first; the lowest of all is the sign. */
static int64_t signed_number(const struct python_lines *lines, size_t index)
{
    uint64_t number = 0;
    for (unsigned shift = 0; index < lines->table_bytes && shift < 36; index++, shift += 6) {
        number |= (uint64_t)(lines->table[index] & 0x3f) << shift;
        if (!(lines->table[index] & 0x40))
            break;
    }
    return number & 1 ? -(int64_t)(number >> 1) : (int64_t)(number >> 1);
}

/* From 3.11: entries of varying length. Only the first byte of each has its high bit set, with a form and a count of
 * two-byte instructions. */
static int64_t line_from_locations(const struct python_lines *lines, int64_t offset)
{
    enum {
        SAME_LINE = 10,
        NO_COLUMNS = 13,
        LONG_FORM = 14,
        NO_LINE = 15
    };
    int64_t line = lines->first_line;
    for (size_t i = 0; i < lines->table_bytes; i++) {
        if (!(lines->table[i] & 0x80))
            continue;
        int form = lines->table[i] >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_number(lines, i + 1);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        if ((offset -= 2L * ((lines->table[i] & 7) + 1)) < 0)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

uint32_t python_line_at(const struct python_lines *lines, int32_t offset)
{
    int64_t line = offset < 0           ? lines->first_line
                   : lines->minor < 10  ? line_from_starts(lines, offset)
                   : lines->minor == 10 ? line_from_ranges(lines, offset)
                                        : line_from_locations(lines, offset);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}
