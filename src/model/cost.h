/* What Quartet costs, and the rates that --max-overhead lowers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/cost_part.h"

/* Each from 0 to 1, which is the rate that was asked for. That of COST_SWITCHES is the share of the time
 * for which the scheduler is hooked. */
struct rates {
    double of[COST_PART_COUNT];
};

#define FULL_RATES ((struct rates){{1, 1, 1, 1}})

/* An engine's sums since its start. */
struct engine_cost {
    uint64_t bpf_ns;
    uint64_t hooks_ns;     /* the way into the programs: tracepoints, interrupts and traps */
    uint64_t hooked_ns;    /* the time for which the scheduler's hooks have not rested */
    uint64_t patching_ns;  /* what attaching and detaching them has cost each CPU */
    uint64_t snapshots_ns; /* of the own thread that reads the stacks of waits, where the kernel does not send them */
    bool is_polling;       /* an engine without looks can fail to get its records back */
    double polling_cpus;   /* what an engine without looks would take to do without its switch records */
    struct target_cost {
        uint64_t cpu_samples;
        uint64_t part_ns[COST_PART_COUNT]; /* both of the above */
        uint64_t marker_ns;
        uint64_t spared_ns; /* what such records would have cost in a rest */
    } targets[COST_SLOTS];
};

/* Of one window. */
struct cost {
    uint64_t threads_ns;
    uint64_t child_ns;
    uint64_t bpf_ns; /* these two as in struct engine_cost */
    uint64_t hooks_ns;
    double node_share;         /* of the time of the CPUs that are online */
    double worst_target_share; /* see schedule/governor.c */
    double limit;              /* 0 for none */
    struct rates rates;        /* their means */
};

static inline uint64_t cost_total_ns(const struct cost *cost)
{
    return cost->threads_ns + cost->child_ns + cost->bpf_ns + cost->hooks_ns;
}

static inline const char *cost_part_rate_name(enum cost_part part)
{
    return (const char *[]){"scheduler_hooks", "wait_stacks", "cpu_samples", "alloc_stacks"}[part];
}
