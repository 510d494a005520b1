/* The last defence of --max-memory. Each part keeps to its own share, but the shares count on not all being full at
 * once. If they ever are, this takes away all stacks, and keeps the totals, until there is room again. */
#pragma once

#include "engine/config.h"

struct memory_guard {
    struct log *log;
    struct profiler_counters *counters;
    size_t max_resident_bytes;
    uint64_t checked_ns;
    bool is_shedding;
};

/* For a process that is Quartet alone. The policy points to the guard. */
struct process_policy memory_guard_start(struct memory_guard *guard, size_t max_bytes, struct log *log,
                                         struct profiler_counters *counters);
