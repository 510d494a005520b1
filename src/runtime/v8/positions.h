/* V8's tables from offsets in code to positions in a script, and the compact tables of lines that are made of them. */
#pragma once

#include "base/array.h"
#include "elf/cursor.h"
#include "runtime/v8/objects.h"

struct v8_position {
    int64_t character; /* of its script, or -1 */
    uint32_t inlining; /* 1 + the index of the inlined call that it is in, or 0 */
};

struct v8_position v8_position_unpack(uint64_t packed);

/* Goes through a SourcePositionTable, by rising offset. Borrows its bytes. */
struct v8_positions {
    struct cursor bytes;
    bool has_flagged_offsets;
    int64_t offset; /* -1 for a function's entry */
    uint64_t packed;
};

struct v8_positions v8_positions_over(const struct v8_layout *layout, struct v8_bytes table);
bool v8_positions_next(struct v8_positions *positions);

/* What holds from an offset in code up to the next row's. */
struct v8_row {
    uint32_t offset;
    uint32_t line; /* or 0 */
    uint32_t inlining;
};

/* All zeros is empty. */
struct v8_rows {
    ARRAY_OF(uint8_t) bytes;
    struct v8_row last;
    bool failed; /* out of memory */
};

/* Offsets must not fall. */
void v8_rows_add(struct v8_rows *rows, struct v8_row row);
/* All zeros before the first row. */
struct v8_row v8_rows_find(struct cursor rows, uint32_t offset);

struct v8_baseline {
    struct v8_bytes ends; /* of the prologue's machine code, and then of each bytecode's */
    struct v8_bytes bytecodes;
    struct cursor bytecode_rows;
};

/* Adds the rows of baseline code. False if its table does not fit the bytecodes. */
bool v8_rows_of_baseline(const struct v8_layout *layout, const struct v8_baseline *baseline, struct v8_rows *rows);
