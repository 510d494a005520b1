/* An execute breakpoint on the allocation sampler's marker, in each program that has one. Only for the tracker. */
#pragma once

#include "engine/perf/access.h"
#include "engine/sampler.h"
#include "perf_event/event_set.h"

struct marker_watches {
    struct event_set model; /* all but the address; it is never opened */
    const struct engine_config *config;
    struct hash_table programs;
    size_t max_breakpoints;
    size_t breakpoints; /* at the last review, with those opened since */
};

struct marker_watches marker_watches_make(struct perf_event_attr sampling, const struct cpu_rings *rings,
                                          const struct perf_access *access, const struct engine_config *config);

/* Does nothing for a program that has no sampler, or is watched already. One that cannot be gets page faults. */
void marker_watches_add(struct marker_watches *watches, struct program *program);
void marker_watches_remove(struct marker_watches *watches, const struct program *program);
/* Counts the breakpoints that threads have inherited, and ends the largest watches while those are too many. */
void marker_watches_review(struct marker_watches *watches, struct process_table *table, const program_list *programs);
void marker_watches_clear(struct marker_watches *watches);
