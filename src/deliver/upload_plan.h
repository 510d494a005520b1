/* The plan of a backend that takes pprof. An item is one stack's values in one view of one series; for a backend
 * without series, the whole batch is the only item. */
#pragma once

#include "deliver/request_plan.h"

/* `rules` may be NULL. The batch must outlive the plan. */
struct request_plan *upload_plan_new(const struct batch *batch, const struct series_rules *rules, struct error *error);
