/* Puts the calling thread on a CPU of its choice. */
#pragma once

#include <sched.h>

#include "workload.h"

static inline void move_to(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    REQUIRE(sched_setaffinity(0, sizeof(set), &set) == 0);
}

/* The first and the last CPU that this process may use. */
static inline void find_cpus(int cpus[2])
{
    cpu_set_t set;
    REQUIRE(sched_getaffinity(0, sizeof(set), &set) == 0);
    for (int cpu = 0, found = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &set)) {
            cpus[0] = found++ ? cpus[0] : cpu;
            cpus[1] = cpu;
        }
    }
}
