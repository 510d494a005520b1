/* Reads the machine code that V8 has compiled for a function: whose it is, its lines, and what is inlined in it. */
#pragma once

#include "runtime/v8/functions.h"

struct v8_inlining {
    uint32_t function;
    uint32_t call_line; /* in its caller */
    uint32_t caller;    /* as v8_row.inlining, and always an earlier one */
};

/* One allocation, for free(). Its functions are indexes into the list that it was read with. */
struct v8_code {
    uint64_t start;
    uint64_t header; /* the tagged pointer to what lies before the instructions */
    uint64_t shared;
    uint64_t read_ns;
    uint32_t size;
    uint32_t function; /* V8_NO_FUNCTION for a stub, and for a copy of the interpreter's entry */
    uint32_t inlining_count;
    uint32_t row_bytes;
    struct v8_inlining inlinings[]; /* then a hash for each chunk, and the rows */
};

/* The code around an address, as it is now, or NULL. Baseline code does not say whose it is, so it is found only if it
 * belongs to `likely_shared`. */
struct v8_code *v8_code_read(struct v8_functions *functions, struct v8_reader *reader, uint64_t address,
                             uint64_t likely_shared);
/* Whether any code begins within a page of this address. */
bool v8_code_begins_near(struct v8_reader *reader, uint64_t address);
/* Whether it is still there. */
bool v8_code_is_current(const struct v8_functions *functions, struct v8_reader *reader, const struct v8_code *code);

size_t v8_code_bytes(const struct v8_code *code);
/* Both are for an address within it. */
uint16_t v8_code_hash(const struct v8_code *code, uint64_t address);
struct v8_row v8_code_row(const struct v8_code *code, uint64_t address);
