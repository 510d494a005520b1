/* Which items of a batch a destination has settled, by accepting them or refusing them for good. All zeros is none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

/* [first, end) */
struct item_range {
    uint32_t first;
    uint32_t end;
};

struct progress {
    ARRAY_OF(struct item_range) settled; /* in order; no two touch */
    bool any_refused;
};

/* False when out of memory. */
bool progress_settle(struct progress *progress, struct item_range range, bool refused);

/* The first stretch of unsettled items within `within`; empty if there is none. */
struct item_range progress_first_gap(const struct progress *progress, struct item_range within);

void progress_clear(struct progress *progress);
