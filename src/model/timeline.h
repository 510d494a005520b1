/* When a set's samples were taken: for its batch's times, and so that a wait can be laid over what another thread did
 * meanwhile. It keeps to its limit by thinning itself evenly over the window. One thread at a time. */
#pragma once

#include "base/array.h"
#include "base/hash_table.h"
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
    float weight; /* how many such waits it stands for */
    /* The first parts, within the window, of its runnable and its blocked time, which are in other rows. */
    uint32_t throttled_us;
    uint32_t paused_us;
    uint32_t paused_attributes; /* of that row's key */
};

struct timed_stack {
    uint64_t thread_serial;
    uint64_t time_ns;
    struct sample_key key;
    float weight; /* against the others of its row; 0 for a waker's, which has no row */
};

/* One of the events of a row that thinning has dropped, drawn by weight. A row that keeps none has this for its time.
 */
struct spare_event {
    struct sample_key key;
    uint64_t start_ns;
    uint64_t woken_ns;
    uint64_t end_ns;
    double weight; /* of them all */
};

struct timeline {
    size_t max_bytes;
    ARRAY_OF(struct timed_wait) waits;
    double wait_threshold_ns;            /* a wait that stands for less time is kept by chance */
    ARRAY_OF(struct timed_stack) stacks; /* the set's samples, or wakers' stacks in a set of waits */
    unsigned stack_halvings;             /* each stands for 2 to this power */
    struct hash_table spares;
    size_t max_spare_bytes; /* beside max_bytes, since they grow with the set's rows */
};

/* What finds no memory is left out. */
void timeline_add_wait(struct timeline *timeline, struct timed_wait wait);
void timeline_add_stack(struct timeline *timeline, struct timed_stack stack);

/* Overwrites `copy` without freeing it. False when out of memory. */
bool timeline_copy(struct timeline *copy, const struct timeline *timeline);
void timeline_clear(struct timeline *timeline);

static inline size_t timeline_bytes(const struct timeline *timeline)
{
    return array_bytes(&timeline->waits) + array_bytes(&timeline->stacks) + hash_table_bytes(&timeline->spares);
}
