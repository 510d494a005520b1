/* Each thread's time, split into running and each kind of wait. Running out of memory marks the catalog. */
#pragma once

#include "report/recording/recording.h"

/* In floating point, since it adds up sample types that each may fill an integer. */
struct time_split {
    double cpu_ns;
    double wait_ns[WAIT_KIND_COUNT];
    double idle_ns;   /* the part of the waits in which the thread was idle */
    double active_ns; /* running, and waits that are neither idle nor for work */
    double active_wait_ns[WAIT_KIND_COUNT];
    double allocated_bytes;
    unsigned unmeasured_profiles;
};

struct thread_time {
    uint32_t thread;
    uint32_t process;
    struct time_split split;
    double process_active_ns;
};

typedef ARRAY_OF(struct thread_time) time_budget;

/* The most active process first, and in each the most active thread. Empty if the samples name no threads. */
time_budget time_budget_make(const struct recording *recording);

void time_split_add(struct time_split *sum, const struct time_split *part);
double time_split_total_ns(const struct time_split *split);
bool time_split_is_idle(const struct time_split *split);
