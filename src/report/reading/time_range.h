/* What --from and --to stand for in one recording. */
#pragma once

#include "base/error.h"
#include "report/reading/query.h"

/* Since 1970. The end is outside it. */
struct time_range {
    int64_t from_ns;
    int64_t to_ns;
};

int time_range_resolve(struct time_bound from, struct time_bound to, struct time_range recording,
                       struct time_range *range, struct error *error);

/* Says when the recording was, for a range that misses it. Returns -1. */
int time_range_explain_miss(struct time_range recording, struct error *error);
