/* What folding stacks has moved out of each function's flat and cumulative values, so that those stay exact. Its size
 * follows the number of functions. Running out of memory marks the catalog. */
#pragma once

#include "report/recording/catalog.h"

struct folded_calls {
    struct {
        uint32_t type;
        uint32_t name;
    } key;
    uint32_t window;     /* the last one with a value, which for a gauge is the only one that counts */
    uint64_t last_stack; /* so that recursion counts once */
    int64_t flat;
    int64_t cumulative;
};

struct folded_call_table {
    struct hash_table functions; /* of struct folded_calls */
    uint64_t stack_count;
};

/* `frames` has the leaf first. A folded sample adds its own stack, and takes off the one that stands in for it. */
void folded_calls_add(struct folded_call_table *table, struct catalog *catalog, uint32_t type, uint32_t window,
                      const uint32_t *frames, size_t depth, int64_t value);
