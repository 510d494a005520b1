/* Memory that the sample sets of all collectors share, since it is rare that more than one is large. A set starts with
 * room of its own, borrows as it fills, and gives back when it is freed. Thread-safe. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/budget.h"

struct sample_set;

struct sample_pool {
    size_t own_bytes;   /* of each set, whatever the others take */
    size_t share_bytes; /* the most that a set can borrow for stacks while memory is tight */
    atomic_size_t free_bytes;
    const atomic_bool *is_tight; /* or NULL */
};

void sample_pool_init(struct sample_pool *pool, const struct budget *budget, const atomic_bool *is_tight);

/* Lends up to `wanted_bytes` more to a set that has borrowed `held_bytes`, and returns how many. Threads' totals can
 * have all that is free, and stacks only part. */
size_t sample_pool_borrow(struct sample_pool *pool, size_t held_bytes, size_t wanted_bytes, bool is_for_totals);
void sample_pool_give_back(struct sample_pool *pool, size_t bytes);

/* The pool outlives the set. Without a pool, this is sample_set_new(max_bytes). */
struct sample_set *sample_set_new_pooled(struct sample_pool *pool, size_t max_bytes);
/* For a set that has to wait: gives back what it has borrowed and not used, and frees what only speeds up adding. */
void sample_set_trim(struct sample_set *set);
/* The part of sample_set_bytes that no pool accounts for. */
size_t sample_set_own_bytes(const struct sample_set *set);
