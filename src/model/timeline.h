/* When a set's samples were taken, so that a wait can be laid over what another thread did meanwhile. It keeps to its
 * limit by thinning itself evenly over the window. One thread at a time. */
#pragma once

#include "base/array.h"
#include "model/sample_key.h"
#include "model/wait.h"
#include "model/wake.h"

struct timed_wait {
    uint64_t thread_serial;
    uint64_t start_ns; /* these three are as in struct wait, and may lie outside the window */
    uint64_t woken_ns;
    uint64_t end_ns;
    struct sample_key key;
    struct wake wake;
    double weight; /* how many such waits it stands for */
};

struct timed_stack {
    uint64_t thread_serial;
    uint64_t time_ns;
    uint32_t thread;
    uint32_t stack;
};

struct timeline {
    size_t max_bytes;
    ARRAY_OF(struct timed_wait) waits;
    double wait_threshold_ns;            /* a wait that stands for less time is kept by chance */
    ARRAY_OF(struct timed_stack) stacks; /* CPU samples in their set, and wakers' stacks in the sets of waits */
    unsigned stack_halvings;             /* each stands for 2 to this power */
};

/* What finds no memory is left out. */
void timeline_add_wait(struct timeline *timeline, struct timed_wait wait);
void timeline_add_stack(struct timeline *timeline, struct timed_stack stack);

/* Overwrites `copy` without freeing it. False when out of memory. */
bool timeline_copy(struct timeline *copy, const struct timeline *timeline);
void timeline_clear(struct timeline *timeline);

static inline size_t timeline_bytes(const struct timeline *timeline)
{
    return array_bytes(&timeline->waits) + array_bytes(&timeline->stacks);
}
