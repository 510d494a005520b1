/* The kernel's own count of one thread's CPU time, at the moments that bound its part of each window. Shared with BPF
 * code. */
#pragma once

#include "model/window_bounds.h"

struct cpu_reading {
    uint64_t time_ns; /* 0 if there is no such reading */
    uint64_t count_ns;
};

struct cpu_account {
    struct cpu_reading first; /* when it was born, or began to be recorded */
    struct cpu_reading at_window_start[KEPT_WINDOWS];
    struct cpu_reading last; /* now, or at its exit */
};

struct cpu_use {
    bool is_known;
    uint64_t life_ns; /* the part of the window in which it was recorded */
    uint64_t cpu_ns;
};

/* For a window that is still open, `end_ns` is about now. */
struct cpu_use cpu_account_read(const struct cpu_account *account, uint64_t start_ns, uint64_t end_ns);

/* Counts at the start of a window are estimates for a thread that was running then. This keeps the window before it
 * within what is possible, and leaves the difference to the next. */
SHARED_INLINE uint64_t cpu_count_after(struct cpu_reading earlier, uint64_t time_ns, uint64_t estimate_ns)
{
    if (!earlier.time_ns || earlier.time_ns > time_ns)
        return estimate_ns;
    return MIN(MAX(estimate_ns, earlier.count_ns), earlier.count_ns + time_ns - earlier.time_ns);
}
