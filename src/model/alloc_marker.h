/* What the allocation sampler inside a target shows to a profiler outside it. Targets outlive profiler upgrades, so
 * no layout here ever changes: a new one gets new names with the next version number. Shared with BPF code. */
#pragma once

#include <stdint.h>

/* A function that does nothing and begins with a one-instruction nop:
 *     void quartet_alloc_marker_v1(const struct alloc_marker_event *event);
 * The sampler calls it after it has entered a sampled block in its table, and after it has taken one out. When blocks
 * come too fast it does so only for some: see ALLOC_MARKER_THINNED_TAG. */
#define ALLOC_MARKER_FUNCTION "quartet_alloc_marker_v1"

/* An exported struct alloc_marker_state. */
#define ALLOC_MARKER_STATE "quartet_alloc_state_v1"

/* An exported struct alloc_marker_reach, which early samplers lack. */
#define ALLOC_MARKER_REACH "quartet_alloc_reach_v1"

enum alloc_marker_action {
    ALLOC_MARKER_ALLOCATED = 1,
    ALLOC_MARKER_UNTRACKED = 2, /* allocated, but the table had no room: no release will follow */
    ALLOC_MARKER_RELEASED = 3,
    ALLOC_MARKER_PICKED = 4, /* allocated; the event's weight, unlike the table's, includes blocks that have no event */
};

struct alloc_marker_block {
    uint64_t address;      /* in a table slot, anything below ALLOC_MARKER_FIRST_ADDRESS means no block */
    uint64_t id;           /* random and never 0, so unique across processes; a forked child keeps its parent's */
    uint64_t size;         /* see ALLOC_MARKER_PYTHON_BIT */
    uint64_t weight_bytes; /* the bytes that this sample stands for; it stands for weight_bytes / size objects */
};

#define ALLOC_MARKER_FIRST_ADDRESS 4096

/* Set in `size`, in the table and in events (also in a pool's sum), for a block that came from Python's own allocator
 * and not from malloc. A profiler keeps the pools of the two apart. */
#define ALLOC_MARKER_PYTHON_BIT (UINT64_C(1) << 63)

static inline uint64_t alloc_marker_size(const struct alloc_marker_block *block)
{
    return block->size & ~ALLOC_MARKER_PYTHON_BIT;
}

/* How many objects a sampled block stands for; rounded by its random id, so without bias. */
static inline uint64_t alloc_marker_objects(const struct alloc_marker_block *block)
{
    uint64_t size = alloc_marker_size(block) ?: 1;
    return (block->weight_bytes + block->id % size) / size;
}

/* The id of a block that was thinned is, from the top: this tag, its class, its exponent, whether it was picked, and
 * random bits. Blocks that agree in the first three form a pool, of which one in 2^exponent was picked at random. Only
 * those have events, so their stacks stand for the pool's.
 *
 * The table is gone with the process. So `exit` gives each pool's sum, as a release with the id of a block that was not
 * picked; its `size` is the number of objects. A process that has thinned gives at least one, which may be 0. */
#define ALLOC_MARKER_THINNED_TAG UINT64_C(0x2d3)
#define ALLOC_MARKER_CLASS_BITS 12
#define ALLOC_MARKER_EXPONENT_BITS 5
#define ALLOC_MARKER_RANDOM_BITS 36

#define ALLOC_MARKER_CLASSES (1u << ALLOC_MARKER_CLASS_BITS)
#define ALLOC_MARKER_PICKED_BIT (UINT64_C(1) << ALLOC_MARKER_RANDOM_BITS)

static inline uint32_t alloc_marker_make_pool(uint32_t block_class, uint32_t exponent)
{
    return (uint32_t)(ALLOC_MARKER_THINNED_TAG << ALLOC_MARKER_CLASS_BITS | block_class) << ALLOC_MARKER_EXPONENT_BITS |
           exponent;
}

static inline uint64_t alloc_marker_pooled_id(uint32_t pool, uint64_t random)
{
    return (uint64_t)pool << (ALLOC_MARKER_RANDOM_BITS + 1) | random % ALLOC_MARKER_PICKED_BIT;
}

/* 0 for a block that was not thinned. */
static inline uint32_t alloc_marker_pool(uint64_t id)
{
    uint32_t pool = (uint32_t)(id >> (ALLOC_MARKER_RANDOM_BITS + 1));
    return pool >> (ALLOC_MARKER_CLASS_BITS + ALLOC_MARKER_EXPONENT_BITS) == ALLOC_MARKER_THINNED_TAG ? pool : 0;
}

static inline int alloc_marker_is_silent(uint64_t id)
{
    return alloc_marker_pool(id) && !(id & ALLOC_MARKER_PICKED_BIT);
}

struct alloc_marker_event {
    uint32_t action;
    uint32_t sequence; /* counts this thread's calls from 1: a file that is probed twice repeats a number */
    struct alloc_marker_block block;
};

enum alloc_marker_status {
    ALLOC_MARKER_STARTING,
    ALLOC_MARKER_ACTIVE,
    ALLOC_MARKER_BYPASSED, /* the program's malloc does not lead to the sampler */
};

struct alloc_marker_state {
    uint32_t status;
    uint32_t slots_used;    /* no block lies at or past this index, so a reader can stop there */
    uint64_t slots_address; /* of an array of struct alloc_marker_block; a slot's address is written last */
    uint64_t interval_bytes;
};

enum alloc_marker_python {
    ALLOC_MARKER_PYTHON_UNSEEN,
    ALLOC_MARKER_PYTHON_SEEN,
    ALLOC_MARKER_PYTHON_STARTING, /* an injection came too early for it */
    ALLOC_MARKER_PYTHON_WRAPPED,  /* by another hook, which would take the sampler's away when it goes */
};

struct alloc_marker_reach {
    uint32_t python;
    uint32_t is_injected;
    uint32_t unrouted_calls; /* places that still lead to the allocator itself, since they could not be changed */
};
