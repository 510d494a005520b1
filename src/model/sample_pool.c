#include "model/sample_pool.h"

#include <stdint.h>

#include "model/profile_kind.h"

void sample_pool_init(struct sample_pool *pool, const struct budget *budget, const atomic_bool *is_tight)
{
    *pool = (struct sample_pool){.own_bytes = budget->own_set_bytes,
                                 .share_bytes = budget->set_pool_bytes / PROFILE_COUNT,
                                 .free_bytes = budget->set_pool_bytes,
                                 .is_tight = is_tight};
}

/* A quarter of what the other sets have left stays free, so that the first to fill does not take all. */
static size_t most_for_stacks(const struct sample_pool *pool, size_t left_bytes)
{
    return MIN(left_bytes / 4 * 3, pool->is_tight && *pool->is_tight ? pool->share_bytes : SIZE_MAX);
}

size_t sample_pool_borrow(struct sample_pool *pool, size_t held_bytes, size_t wanted_bytes, bool is_for_totals)
{
    size_t free_bytes = pool->free_bytes;
    size_t lent_bytes;
    do {
        size_t most_bytes = is_for_totals ? held_bytes + free_bytes : most_for_stacks(pool, held_bytes + free_bytes);
        lent_bytes = MIN(wanted_bytes, most_bytes - MIN(most_bytes, held_bytes));
    } while (lent_bytes && !atomic_compare_exchange_weak(&pool->free_bytes, &free_bytes, free_bytes - lent_bytes));
    return lent_bytes;
}

void sample_pool_give_back(struct sample_pool *pool, size_t bytes)
{
    pool->free_bytes += bytes;
}
