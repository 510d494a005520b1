/* The windows for which each thread keeps its totals. Shared with BPF code.
 *
 * There are three: the one that collectors are closing, the one that the scheduler has opened, and, if closing takes
 * longer than that one was planned to last, the one after it. There is never a fourth, since the third has no planned
 * end until the first is closed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

#define KEPT_WINDOWS 3

struct window_bounds {
    uint64_t start_ns[KEPT_WINDOWS]; /* the latest first; 0 for one that is no longer needed */
    uint32_t number;                 /* of the latest; it may wrap */
    uint32_t slot;                   /* where a thread keeps the latest; they take turns */
};

SHARED_INLINE struct window_bounds window_bounds_next(struct window_bounds bounds, uint64_t start_ns)
{
    return (struct window_bounds){{start_ns, bounds.start_ns[0], bounds.start_ns[1]},
                                  bounds.number + 1,
                                  bounds.slot + 1 < KEPT_WINDOWS ? bounds.slot + 1 : 0};
}

/* Past its planned end a window is over, whether or not the scheduler has said so yet. */
SHARED_INLINE struct window_bounds window_bounds_at(struct window_bounds bounds, uint64_t planned_end_ns,
                                                    uint64_t time_ns)
{
    return time_ns < planned_end_ns ? bounds : window_bounds_next(bounds, planned_end_ns);
}

/* `age` is 0 for the latest. */
SHARED_INLINE uint64_t window_bounds_slot(const struct window_bounds *bounds, unsigned age)
{
    uint64_t slot = bounds->slot >= age ? bounds->slot - age : bounds->slot + KEPT_WINDOWS - age;
    /* The BPF verifier has to see the bound on the very register that is used. */
    __asm__ volatile("" : "+r"(slot));
    return slot < KEPT_WINDOWS ? slot : 0;
}
