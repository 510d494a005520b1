/* The kernel's count of a thread's CPU time at any moment, from the time between its switch records.
 *
 * The count itself can be read only now and then, and not after an exit. It differs from that time by some
 * microseconds at each switch, and by what a hypervisor takes. So the estimate goes on from the last reading at the
 * rate that the count has had so far, and the next reading puts it right. Not thread-safe. */
#pragma once

#include "model/cpu_account.h"

/* `ran_ns` is the time between its switch records so far. Counts start at 0 where that does. */
struct cpu_estimate {
    bool has_origin;
    uint64_t origin_ns; /* the kernel's own count at that start */
    uint64_t read_ran_ns;
    uint64_t read_count_ns;
    struct cpu_account account; /* its maker sets the time of `first` */
};

/* The count may be up to `lag_ns` old. */
void cpu_estimate_correct(struct cpu_estimate *estimate, uint64_t ran_ns, uint64_t kernel_count_ns, uint64_t lag_ns);
/* For a thread whose records were lost, and that can no longer be read. */
void cpu_estimate_give_up(struct cpu_estimate *estimate);

/* `ran_ns` is as of the start of the latest window. Only the first call for a window counts. */
void cpu_estimate_mark(struct cpu_estimate *estimate, struct window_bounds windows, uint64_t ran_ns);
struct cpu_account cpu_estimate_account(const struct cpu_estimate *estimate, uint64_t now_ns, uint64_t ran_ns);
