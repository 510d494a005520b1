#include "runtime/cache_budget.h"

#include "base/macros.h"

/* A quarter of --max-memory. */
#define SHARES_FOR_ALL 16
/* A program that compiles new code without end would fill any room. */
#define SHARES_FOR_ONE 2

void cache_budget_charge(struct cache_budget *budget, size_t *charged_bytes, size_t bytes)
{
    budget->holder_count += (size_t)(bytes > 0) - (*charged_bytes > 0);
    budget->used_bytes += bytes - *charged_bytes;
    *charged_bytes = bytes;
}

bool cache_budget_is_overdrawn(const struct cache_budget *budget, size_t charged_bytes)
{
    bool has_room = budget->is_tight && !*budget->is_tight;
    size_t max_bytes = budget->share_bytes * (has_room ? SHARES_FOR_ALL : 1), holder_count = budget->holder_count;
    return charged_bytes > budget->share_bytes * SHARES_FOR_ONE ||
           (budget->used_bytes > max_bytes && charged_bytes > max_bytes / MAX(holder_count, 1));
}
