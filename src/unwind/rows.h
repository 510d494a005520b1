/* The rules of a range of code, in order of address, and their packing into blocks. */
#pragma once

#include "base/array.h"
#include "unwind/rule.h"

/* Holds from its address to the next row's. */
struct unwind_row {
    uint64_t address;
    struct unwind_rule rule;
};

struct unwind_rows {
    uint64_t start;
    uint64_t limit;
    ARRAY_OF(struct unwind_row) list; /* the first is at `start` */
    bool is_partial;                  /* memory was short or a read failed, so another try may give more */
};

/* RULE_NONE throughout. */
void unwind_rows_init(struct unwind_rows *rows, uint64_t start, uint64_t limit);
void unwind_rows_clear(struct unwind_rows *rows);

/* Gives everything from `address` on this rule. Addresses outside the range are clipped to it. */
void unwind_rows_set(struct unwind_rows *rows, uint64_t address, struct unwind_rule rule);

/* Fills the block that begins at `address`, which is in the range. Returns where the next one begins. */
uint64_t unwind_rows_pack(const struct unwind_rows *rows, uint64_t address, struct unwind_block *block);
