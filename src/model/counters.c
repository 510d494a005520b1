#include "model/counters.h"

void collector_counters_add(struct collector_counters *sum, const struct collector_counters *part)
{
#define ADD(name, help) sum->name += part->name;
    COLLECTOR_COUNTERS(ADD)
    for (int status = 0; status < UNWIND_STATUS_COUNT; status++)
        sum->unwind_failures_by_reason[status] += part->unwind_failures_by_reason[status];
}

struct profiler_counters profiler_counters_read(const struct profiler_counters *shared)
{
#define READ(name, help) .name = __atomic_load_n(&shared->name, __ATOMIC_RELAXED),
    return (struct profiler_counters){PROFILER_COUNTERS(READ)};
}
