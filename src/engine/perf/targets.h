/* The processes that the perf engine follows, or the whole node, and the events that are open for them. One thread at
 * a time, which must not hold the thread table's mutex. */
#pragma once

#include "engine/perf/access.h"
#include "engine/perf/escapes.h"
#include "engine/perf/thread_table.h"
#include "perf_event/event_set.h"

enum {
    EVENTS_CPU = PROFILE_CPU,
    EVENTS_PAGE_FAULTS = PROFILE_ALLOC,
    EVENTS_THREADS,
    EVENTS_COUNT
};

struct targets {
    const struct engine_config *config;
    const struct perf_access *access;
    struct thread_table *table;
    bool follows_all;
    bool rests;
    uint64_t retry_ns; /* for the end of a rest that could not end */
    struct hash_table followed;
    struct escapes escapes;
    unsigned recaptures;
    unsigned attached; /* profiles */
    struct event_set events[EVENTS_COUNT];
};

/* These three set it up, and what their pointers lead to outlives it. */
void targets_init(struct targets *targets, const struct engine_config *config, const struct perf_access *access);
void targets_describe(struct targets *targets, int events, struct perf_event_attr attributes,
                      const struct cpu_rings *rings);
void targets_use_table(struct targets *targets, struct thread_table *table);
void targets_clear(struct targets *targets);

/* With their descendants, or all if `pids` is NULL. Refuses more threads than the budget has events for. */
int targets_add(struct targets *targets, const pid_t *pids, size_t count, struct error *error);
bool targets_list(struct targets *targets, id_list *pids); /* false when out of memory */

/* Leaves open the events of just these profiles. A failure changes nothing. */
int targets_attach(struct targets *targets, unsigned profiles, struct error *error);
int targets_set_cpu_period(struct targets *targets, uint64_t period_ns, struct error *error);
/* A thread that has events of its own pays for them at each switch, so a rest takes the whole node's, without switch
 * records. It needs the right to those. */
int targets_set_resting(struct targets *targets, bool rests, struct error *error);
bool targets_are_node_wide(const struct targets *targets);
size_t targets_events_per_thread(const struct targets *targets, unsigned profiles);

void targets_note_change(struct targets *targets, struct program *program);
void targets_note_end(struct targets *targets, const struct program *program);
/* About once a second. `is_stale` says that the table has missed records. */
int targets_review(struct targets *targets, const program_list *programs, bool must_reopen, bool is_stale,
                   struct error *error);
