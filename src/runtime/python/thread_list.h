/* Finds the state of a blocked thread that is known only by its stack pointer. That takes the whole list of states, so
 * the list is kept for a moment, or looking at every thread would take quadratic time. One thread at a time. */
#pragma once

#include "base/array.h"
#include "runtime/python/chain.h"

struct python_thread {
    uint64_t state;
    uint64_t id;
};

/* All zeros is empty. */
struct python_thread_list {
    ARRAY_OF(struct python_thread) threads; /* newest first */
    uint64_t good_until_ns;
};

/* Sets the walk's thread pointer, and the chain's frame if that thread is running Python code. */
void python_thread_list_enter(struct python_thread_list *list, struct runtime_walk *walk, uint64_t sp);
void python_thread_list_clear(struct python_thread_list *list);
