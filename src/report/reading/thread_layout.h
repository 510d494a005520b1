/* Lays one thread's time out over a window, so that nothing overlaps. */
#pragma once

#include <stdint.h>

#include "base/array.h"

#define NO_CLAIM UINT32_MAX

/* A wait that was measured, a sample that stands for time around it, or both. */
struct time_claim {
    int64_t start_ns;
    int64_t length_ns;
    int64_t extra_ns; /* wanted as near as it can be had */
};

struct stretch {
    int64_t start_ns;
    int64_t length_ns;
    int64_t amount_ns; /* its length; or, without one, what found no room */
    uint32_t claim;    /* an index, or NO_CLAIM for time that is left free */
    bool is_measured;
};

typedef ARRAY_OF(struct stretch) stretch_list;

/* The claims are in order of time, and within the window. Replaces `stretches`, in order of time; those of a claim add
 * up to its length and its extra time. False when out of memory. */
bool thread_layout(const struct time_claim *claims, size_t count, int64_t window_ns, stretch_list *stretches);
