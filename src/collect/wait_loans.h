/* Lends the sampled waits of some threads to like threads, whose totals lack stacks. */
#pragma once

#include "collect/like_threads.h"
#include "model/sample_set.h"

/* What a stack's sampled waits stand for beyond their own thread's total. */
struct wait_offer {
    uint64_t likeness[LIKENESS_COUNT];
    struct sample_key key;
    double values[WAIT_VALUES];
};

/* What a thread's total has beyond its own samples. */
struct wait_want {
    uint64_t likeness[LIKENESS_COUNT];
    uint32_t thread;  /* in the set */
    uint32_t account; /* for the caller */
    int64_t values[WAIT_VALUES];
};

struct wait_loans {
    ARRAY_OF(struct wait_offer) offers;
    ARRAY_OF(struct wait_want) wants;
};

/* Adds rows to the set, and takes their values off the wants. Reorders both lists. */
void wait_loans_make(struct wait_loans *loans, struct sample_set *set);
void wait_loans_clear(struct wait_loans *loans);
