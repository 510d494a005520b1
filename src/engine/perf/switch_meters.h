/* What the perf engine's events cost each process at its context switches. Not thread-safe. */
#pragma once

#include "model/cost.h"

struct switch_meters {
    double system_call_ns;
    bool has_thread_events; /* except in a rest */
    uint64_t rested_ns;
    uint64_t resting_since_ns; /* or 0 */
    struct target_cost targets[COST_SLOTS];
};

/* A thread of that process has come to a CPU so many times. */
void switch_meters_add(struct switch_meters *meters, uint32_t pid, uint64_t count, bool has_breakpoint);
/* The same for threads that are unknown, as the records were lost. */
void switch_meters_add_lost(struct switch_meters *meters, uint64_t records);
void switch_meters_add_sample(struct switch_meters *meters, uint32_t pid);
void switch_meters_note_rest(struct switch_meters *meters, bool rests, uint64_t now_ns);

void switch_meters_read(const struct switch_meters *meters, uint64_t now_ns, struct engine_cost *cost);
