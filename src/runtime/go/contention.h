/* Makes lock samples from Go's two lists of waits. A block record has a waiter's stack, a mutex record has a holder's,
 * and both count the same time. Neither names the lock, so a holder is given to a waiter only for the time in which it
 * must have been that waiter's: if one function did 70% of the waiting and another held locks for 90% of it, they met
 * for at least 60%. In a convoy that is nearly all. */
#pragma once

#include "runtime/go/records.h"

struct go_contention {
    const struct go_program *program;
    const struct go_records *waiters;
    const struct go_records *holders;
    bool has_all_waiters; /* otherwise, time that only the holders have goes to `unknown_waiter` */
    bool has_stacks;
    double ns_per_tick;
    uint32_t thread;
    uint32_t unknown_waiter; /* a stack in the set */
};

/* Adds the lists' news. Returns the share of the time for which no holder is certain (0 if there are no holders at
 * all), or -1 without memory. */
double go_contention_add(const struct go_contention *contention, struct sample_set *set);
