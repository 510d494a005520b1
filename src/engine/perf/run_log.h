/* The long runs that have ended, oldest first, until the CPU samples from before their ends have been read. Bounded.
 * Not thread-safe. */
#pragma once

#include "engine/perf/wait_queue.h"

#define MAX_ENDED_RUNS 1024

struct ended_run {
    struct thread_label thread;
    uint64_t start_ns, end_ns;
    uint64_t cpu_ns;
};

struct run_log {
    size_t oldest, count;
    struct ended_run runs[MAX_ENDED_RUNS];
};

/* When full, it forgets the oldest. */
void run_log_add(struct run_log *log, const struct ended_run *run);
/* Takes out the oldest, if that ended before the horizon. */
bool run_log_take(struct run_log *log, uint64_t horizon_ns, struct ended_run *run);
/* The thread's run at that time, or all zeros. */
struct ended_run run_log_find(const struct run_log *log, uint64_t thread_serial, uint64_t time_ns);
