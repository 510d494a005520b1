/* The last totals of a thread. Shared with BPF code. */
#pragma once

#include "model/cpu_account.h"
#include "model/profile_kind.h"
#include "model/wait.h"

#define PROFILES_WITH_TOTALS (PROFILE_BIT(PROFILE_CPU) | PROFILES_OF_WAITS)

struct thread_exit {
    uint64_t time_ns;
    uint64_t serial;
    uint32_t pid, tid;
    char name[16];
    uint64_t profiles; /* PROFILE_BIT of each collector that is to see it */
    struct cpu_account cpu;
    struct wait_account waits;
};

/* What one collector has lost if the record does not reach it: its waits in the thread's last window. */
SHARED_INLINE struct wait_total thread_exit_waits(const struct thread_exit *exit, enum profile_kind profile)
{
    const struct window_waits *last = &exit->waits.windows[0];
    for (unsigned slot = 1; slot < KEPT_WINDOWS; slot++)
        last = exit->waits.windows[slot].start_ns > last->start_ns ? &exit->waits.windows[slot] : last;
    struct wait_total sum = {0};
    for (unsigned kind = 0; kind < WAIT_ENGINE_KINDS; kind++) {
        const struct wait_total *total = &last->totals.of[kind];
        if (profile == wait_profile(kind, (unsigned)exit->profiles)) {
            sum.count += total->count;
            sum.blocked_ns += total->blocked_ns;
            sum.runnable_ns += total->runnable_ns;
        }
    }
    return sum;
}
