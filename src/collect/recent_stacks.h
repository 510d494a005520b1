/* A few stacks of each kind of light thread from the last windows, for a window in which that kind has no sample.
 * Bounded. One thread at a time. */
#pragma once

#include "base/hash_table.h"
#include "model/sample_set.h"

/* A sampled stack, and how much of the time of like threads it can stand for. */
struct lender {
    uint64_t likeness;
    uint32_t stack;
    double offer_ns;
    uint64_t time_ns;
};

typedef ARRAY_OF(struct lender) lender_list;

/* All zeros is empty. */
struct recent_stacks {
    struct sample_set *set;
    lender_list lenders;
};

/* Keeps the newest stacks of `fresh`, which are in `set`, and of those that it has. It forgets the kinds that are not
 * keys of `running`, so that it holds no file of a program that has ended. */
void recent_stacks_renew(struct recent_stacks *recent, const lender_list *fresh, const struct sample_set *set,
                         const struct hash_table *running, uint64_t now_ns, size_t max_bytes);
void recent_stacks_clear(struct recent_stacks *recent);
