/* How long a blocked thread has been in its wait, which no system call reports but its timeout depends on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct wait_age {
    uint64_t began_ns; /* of clock_monotonic_ns; if anything, a little late */
    uint64_t waits;    /* how many times the thread has blocked, or stopped */
};

/* Moves the calling thread to the other's CPU for a moment. False if that is not allowed, or the kernel does not tell.
 */
bool wait_age_read(uint32_t pid, uint32_t tid, struct wait_age *age);

/* For a thread that has since stopped for a tracer: whether that ended the very same wait. */
bool wait_age_held_until_stop(uint32_t pid, uint32_t tid, const struct wait_age *age);
