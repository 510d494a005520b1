/* The timers that take CPU samples: one sample in each period on average, on each CPU. One thread at a time. */
#pragma once

#include "engine/bpf/cpu_hooks.h"

#define MAX_CPU_TIMERS 8

/* All zeros is detached. */
struct cpu_clocks {
    struct cpu_hooks timers[MAX_CPU_TIMERS];
    unsigned count;
    uint64_t period_ns;
};

int cpu_clocks_attach(struct cpu_clocks *clocks, int program_fd, uint64_t period_ns, struct error *error);
void cpu_clocks_detach(struct cpu_clocks *clocks);

int cpu_clocks_set_period(struct cpu_clocks *clocks, uint64_t period_ns, struct error *error);
/* Takes in the CPUs that have come online or come back. */
void cpu_clocks_add_cpus(struct cpu_clocks *clocks);
