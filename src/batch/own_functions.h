/* Finds the function of a stack that a report would name: the innermost one of the user's own. One thread at a time. */
#pragma once

#include "base/hash_table.h"
#include "batch/frame_symbols.h"
#include "model/sample_set.h"

#define OWN_FUNCTION_CALLERS 2

struct own_functions {
    const struct frame_symbols *symbols;
    struct hash_table traits;
    struct hash_table stacks;
};

struct own_function {
    uint32_t name;                          /* for frame_symbols_text; 0 for an empty stack */
    uint32_t stack;                         /* the part that ends in its frame */
    uint32_t callers[OWN_FUNCTION_CALLERS]; /* the nearest that are the user's own and not inlined; or 0 */
};

void own_functions_init(struct own_functions *functions, const struct frame_symbols *symbols);
void own_functions_clear(struct own_functions *functions);

/* The code that releases an application's lock counts as part of its caller. */
struct own_function own_functions_find(struct own_functions *functions, const struct sample_set *set, uint32_t stack);
