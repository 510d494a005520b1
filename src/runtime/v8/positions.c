#include "runtime/v8/positions.h"

/* The sign is in the lowest bit. The result wraps, for adding. */
static uint64_t take_difference(struct cursor *cursor)
{
    uint64_t number = cursor_uleb(cursor);
    return number >> 1 ^ -(number & 1);
}

struct v8_position v8_position_unpack(uint64_t packed)
{
    bool is_external = packed & 1; /* in the source of a builtin */
    return (struct v8_position){is_external ? -1 : (int64_t)(packed >> 1 & 0x3fffffff) - 1, (uint16_t)(packed >> 31)};
}

struct v8_positions v8_positions_over(const struct v8_layout *layout, struct v8_bytes table)
{
    return (struct v8_positions){cursor_over(table.bytes, table.count), layout->has_flagged_offsets, -1, 0};
}

bool v8_positions_next(struct v8_positions *positions)
{
    if (positions->bytes.failed || !cursor_left(&positions->bytes))
        return false;
    /* Below the distance is whether it begins a statement and, from V8 14, whether a debugger may stop there. */
    positions->offset += (uint32_t)cursor_uleb(&positions->bytes) >> (positions->has_flagged_offsets ? 2 : 1);
    positions->packed += take_difference(&positions->bytes);
    return !positions->bytes.failed && positions->offset <= INT32_MAX;
}

static void put_number(struct v8_rows *rows, uint64_t number)
{
    do {
        rows->failed |= !array_push(&rows->bytes, (uint8_t)((number & 0x7f) | (number > 0x7f ? 0x80 : 0)));
        number >>= 7;
    } while (number);
}

void v8_rows_add(struct v8_rows *rows, struct v8_row row)
{
    if (row.offset < rows->last.offset || (row.line == rows->last.line && row.inlining == rows->last.inlining))
        return;
    int64_t lines = (int64_t)row.line - rows->last.line;
    put_number(rows, row.offset - rows->last.offset);
    put_number(rows, (uint64_t)(lines < 0 ? -2 * lines - 1 : 2 * lines));
    put_number(rows, row.inlining);
    rows->last = row;
}

/* Moves `row` on to the one that holds at the offset. */
static void advance(struct cursor *rows, struct v8_row *row, uint32_t offset)
{
    while (!rows->failed && cursor_left(rows)) {
        struct cursor ahead = *rows;
        uint64_t next = row->offset + cursor_uleb(&ahead);
        if (next > offset)
            return;
        row->offset = (uint32_t)next;
        row->line += (uint32_t)take_difference(&ahead);
        row->inlining = (uint32_t)cursor_uleb(&ahead);
        *rows = ahead;
    }
}

struct v8_row v8_rows_find(struct cursor rows, uint32_t offset)
{
    struct v8_row row = {0};
    advance(&rows, &row, offset);
    return row;
}

/* 0 for an unknown one. */
static size_t bytecode_size(const struct v8_layout *layout, const uint8_t *bytes, size_t count)
{
    /* Wide and ExtraWide, and then their twins for breakpoints. */
    enum {
        PREFIXES = 4
    };
    bool has_prefix = bytes[0] < PREFIXES;
    if (count <= has_prefix || bytes[has_prefix] >= layout->bytecode_count)
        return 0;
    size_t scale = has_prefix ? 1 + bytes[0] % 2 : 0;
    return has_prefix + (size_t)layout->bytecode_sizes[scale * layout->bytecode_count + bytes[has_prefix]];
}

bool v8_rows_of_baseline(const struct v8_layout *layout, const struct v8_baseline *baseline, struct v8_rows *rows)
{
    struct cursor ends = cursor_over(baseline->ends.bytes, baseline->ends.count);
    struct cursor lines = baseline->bytecode_rows;
    struct v8_row row = {0};
    uint32_t start = (uint32_t)cursor_uleb(&ends);
    size_t offset = 0;
    for (size_t size = 1; size && offset < baseline->bytecodes.count; offset += size) {
        advance(&lines, &row, (uint32_t)offset);
        v8_rows_add(rows, (struct v8_row){start, row.line, 0});
        start += (uint32_t)cursor_uleb(&ends);
        size = bytecode_size(layout, baseline->bytecodes.bytes + offset, baseline->bytecodes.count - offset);
    }
    return offset == baseline->bytecodes.count && !ends.failed && !cursor_left(&ends);
}
