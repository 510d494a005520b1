/* Turns readings of what Quartet has cost into each window's cost, and into rates that keep it under a limit. It only
 * computes. One thread at a time. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"
#include "model/cost.h"

/* How often a governor with a limit wants a reading. */
#define GOVERNOR_TICK_NS (500 * NS_PER_MS)

struct governor_config {
    double limit;      /* a share of CPU time; 0 for none */
    bool is_asked_for; /* by the user; otherwise CPU samples cost what they cost */
};

/* Sums since any fixed time, and what was in force since the reading before. */
struct cost_reading {
    uint64_t time_ns;
    uint64_t threads_ns;
    uint64_t child_ns;
    struct engine_cost engine;
    bool has_looks;
    uint64_t sampling_ns; /* without that: the part of `threads_ns` that goes to CPU samples */
    unsigned cpu_count;
    uint64_t cpu_period_ns;
    struct rates rates;
    bool is_paused;
};

struct governor;

struct governor *governor_new(struct governor_config config);
void governor_free(struct governor *governor); /* accepts NULL */

/* Returns the rates from now on. */
struct rates governor_update(struct governor *governor, const struct cost_reading *reading);
/* The cost up to the latest reading, since the call before this one that had `ends_window`. */
struct cost governor_cost(struct governor *governor, bool ends_window);
