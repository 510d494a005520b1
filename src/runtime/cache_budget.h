/* The room of a runtime whose programs each have a cache of their own. Reading a busy program's functions again and
 * again costs far more than keeping them, so together they may outgrow the runtime's share while memory is plentiful.
 * Thread-safe, but each `charged_bytes` is its program's alone. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct cache_budget {
    size_t share_bytes;
    const atomic_bool *is_tight; /* NULL where nothing watches the whole, and the share is all that there is */
    atomic_size_t used_bytes;
    atomic_size_t holder_count;
};

/* The program's cache now holds `bytes`, which is 0 at its end. */
void cache_budget_charge(struct cache_budget *budget, size_t *charged_bytes, size_t bytes);
/* Whether the program's cache should start afresh: it is too large by itself, or larger than its part of too much. */
bool cache_budget_is_overdrawn(const struct cache_budget *budget, size_t charged_bytes);
