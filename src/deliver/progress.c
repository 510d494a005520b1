#include "deliver/progress.h"

#include <string.h>

#include "base/macros.h"

bool progress_settle(struct progress *progress, struct item_range range, bool refused)
{
    progress->any_refused |= refused;
    size_t count = progress->settled.count;
    if (range.first >= range.end)
        return true;
    if (!array_reserve(&progress->settled, count + 1))
        return false;
    struct item_range *ranges = progress->settled.items;
    size_t first = 0;
    while (first < count && ranges[first].end < range.first)
        first++;
    size_t end = first;
    for (; end < count && ranges[end].first <= range.end; end++)
        range = (struct item_range){MIN(range.first, ranges[end].first), MAX(range.end, ranges[end].end)};
    memmove(&ranges[first + 1], &ranges[end], (count - end) * sizeof(*ranges));
    ranges[first] = range;
    progress->settled.count = first + 1 + count - end;
    return true;
}

struct item_range progress_first_gap(const struct progress *progress, struct item_range within)
{
    for (size_t i = 0; i < progress->settled.count; i++) {
        struct item_range settled = progress->settled.items[i];
        if (settled.first > within.first)
            return (struct item_range){within.first, MIN(within.end, settled.first)};
        within.first = MIN(MAX(within.first, settled.end), within.end);
    }
    return within;
}

void progress_clear(struct progress *progress)
{
    array_clear(&progress->settled);
    progress->any_refused = false;
}
