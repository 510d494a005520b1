#include "engine/perf/run_log.h"

static void drop_oldest(struct run_log *log)
{
    log->oldest = (log->oldest + 1) % MAX_ENDED_RUNS;
    log->count--;
}

void run_log_add(struct run_log *log, const struct ended_run *run)
{
    if (log->count == MAX_ENDED_RUNS)
        drop_oldest(log);
    log->runs[(log->oldest + log->count++) % MAX_ENDED_RUNS] = *run;
}

bool run_log_take(struct run_log *log, uint64_t horizon_ns, struct ended_run *run)
{
    if (!log->count || log->runs[log->oldest].end_ns >= horizon_ns)
        return false;
    *run = log->runs[log->oldest];
    drop_oldest(log);
    return true;
}

struct ended_run run_log_find(const struct run_log *log, uint64_t thread_serial, uint64_t time_ns)
{
    for (size_t i = 0; i < log->count; i++) {
        const struct ended_run *run = &log->runs[(log->oldest + i) % MAX_ENDED_RUNS];
        if (run->thread.serial == thread_serial && run->start_ns <= time_ns && time_ns <= run->end_ns)
            return *run;
    }
    return (struct ended_run){0};
}
