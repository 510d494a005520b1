#include "serve/pull_route.h"

#include <errno.h>

#include "base/macros.h"

static const struct value_type block_types[] = {{"contentions", "count"}, {"delay", "nanoseconds"}};
static const struct profile_part block = {0, ARRAY_LENGTH(block_types), block_types};
/* Go's names have Go's types alone. A scraper that turns totals into differences does it for those that it knows, and
 * would store any other's running total as if it were new each time. */
static const struct profile_part heap = {0, ALLOC_VALUE_TOUCHED_PAGES, NULL};
static const struct profile_part touched = {ALLOC_VALUE_TOUCHED_PAGES, 2, NULL};
static const struct profile_part tasks = {OFFCPU_VALUE_TASK_WAIT, 1, NULL};

const struct pull_route pull_routes[] = {
    {"cpu", PROFILE_CPU, PULL_LAST_WINDOW, NULL, "CPU time in the last window"},
    {"alloc", PROFILE_ALLOC, PULL_LAST_WINDOW, NULL,
     "Allocations and touched pages in the last window, and the live heap"},
    {"lock", PROFILE_LOCK, PULL_LAST_WINDOW, NULL, "Lock waits in the last window"},
    {"offcpu", PROFILE_OFFCPU, PULL_LAST_WINDOW, NULL, "Off-CPU time in the last window"},
    {"profile", PROFILE_CPU, PULL_LAST_WINDOW, NULL, "Go's name for cpu"},
    {"allocs", PROFILE_ALLOC, PULL_CUMULATIVE, &heap, "Allocations since the first request, and the live heap"},
    {"heap", PROFILE_ALLOC, PULL_CUMULATIVE, &heap, "The same"},
    {"mutex", PROFILE_LOCK, PULL_CUMULATIVE, NULL, "Lock waits since the first request"},
    {"block", PROFILE_OFFCPU, PULL_CUMULATIVE, &block, "Off-CPU time since the first request"},
    {"delta_heap", PROFILE_ALLOC, PULL_DELTA, &heap, "Allocations since the previous request, and the live heap"},
    {"delta_mutex", PROFILE_LOCK, PULL_DELTA, NULL, "Lock waits since the previous request"},
    {"delta_block", PROFILE_OFFCPU, PULL_DELTA, &block, "Off-CPU time since the previous request"},
    {"touched", PROFILE_ALLOC, PULL_CUMULATIVE, &touched, "Pages first touched since the first request"},
    {"delta_touched", PROFILE_ALLOC, PULL_DELTA, &touched, "Pages first touched since the previous request"},
    {"tasks", PROFILE_OFFCPU, PULL_CUMULATIVE, &tasks, "Waits of tasks since the first request"},
    {"delta_tasks", PROFILE_OFFCPU, PULL_DELTA, &tasks, "Waits of tasks since the previous request"},
    {0},
};
_Static_assert(ARRAY_LENGTH(pull_routes) == PULL_ROUTE_COUNT + 1, "the count must follow the table");

struct profile_sum *pull_route_new_sum(const struct pull_route *route)
{
    return profile_sum_new(route->kind, route->part);
}

int pull_come_back_later(struct error *error)
{
    error->code = EAGAIN;
    return -1;
}

int pull_route_refuse_absent(const struct pull_route *route, struct error *error)
{
    error_set(error, "the %s profile is not being recorded", profile_formats[route->kind].name);
    return pull_come_back_later(error);
}
