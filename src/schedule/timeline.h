/* Where windows lie in time: when each is to end, and its date. It outlives a restart. Not thread-safe. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/macros.h"

/* No window is planned shorter than this from now: the collectors must close the previous one before it ends. */
#define TIMELINE_MARGIN_NS (250 * NS_PER_MS)

struct timeline {
    struct clock *clock;
    bool is_aligned;       /* windows end at wall-clock multiples of the period */
    uint64_t duration_ns;  /* 0 for none */
    uint64_t stop_at_ns;   /* CLOCK_NEVER until the first window opens, and without a duration */
    uint64_t enable_at_ns; /* the end of a delay, or CLOCK_NEVER */
    uint64_t next_seq;
    uint64_t wall_offset_ns;
};

struct timeline timeline_make(struct clock *clock, bool is_aligned, uint64_t duration_ns, uint64_t first_seq);

/* Converts to time since 1970 by one fixed offset, so that windows tile; only a step of the wall clock changes it. */
uint64_t timeline_wall_ns(struct timeline *timeline, uint64_t time_ns);

/* The planned end of a window that opens now, and the start of the duration if it is the first. `follows_window` says
 * that the one before has yet to be closed. The end may lie after stop_at_ns, which then takes an early cut. */
uint64_t timeline_plan_end(struct timeline *timeline, uint64_t start_ns, uint64_t now_ns, uint64_t period_ns,
                           bool follows_window);
