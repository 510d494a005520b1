#include "model/sample_pool.h"

#include "base/macros.h"

size_t sample_pool_borrow(struct sample_pool *pool, size_t held_bytes, size_t wanted_bytes)
{
    size_t free_bytes = pool->free_bytes;
    size_t lent_bytes;
    do {
        /* A quarter of what the others have left stays free, so that the first set to fill does not take all. */
        size_t most_bytes = (held_bytes + free_bytes) / 4 * 3;
        lent_bytes = MIN(wanted_bytes, most_bytes - MIN(most_bytes, held_bytes));
    } while (lent_bytes && !atomic_compare_exchange_weak(&pool->free_bytes, &free_bytes, free_bytes - lent_bytes));
    return lent_bytes;
}

void sample_pool_give_back(struct sample_pool *pool, size_t bytes)
{
    pool->free_bytes += bytes;
}
