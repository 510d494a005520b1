/* What the allocation sampler inside a target shows to a profiler outside it. Targets outlive profiler upgrades, so
 * this never changes: a new layout gets new names with the next version number. Shared with BPF code. */
#pragma once

#include <stdint.h>

/* A function that does nothing and begins with a one-instruction nop:
 *     void quartet_alloc_marker_v1(const struct alloc_marker_event *event);
 * The sampler calls it after it has entered a sampled block in its table, and after it has taken one out. */
#define ALLOC_MARKER_FUNCTION "quartet_alloc_marker_v1"

/* An exported struct alloc_marker_state. */
#define ALLOC_MARKER_STATE "quartet_alloc_state_v1"

enum alloc_marker_action {
    ALLOC_MARKER_ALLOCATED = 1,
    ALLOC_MARKER_UNTRACKED = 2, /* allocated, but the table had no room: no release will follow */
    ALLOC_MARKER_RELEASED = 3,
};

struct alloc_marker_block {
    uint64_t address; /* in a table slot, anything below ALLOC_MARKER_FIRST_ADDRESS means no block */
    uint64_t id;      /* random and never 0, so unique across processes; a forked child keeps its parent's */
    uint64_t size;
    uint64_t weight_bytes; /* the bytes that this sample stands for; it stands for weight_bytes / size objects */
};

#define ALLOC_MARKER_FIRST_ADDRESS 4096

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
