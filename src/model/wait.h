/* Kinds of wait, and how a thread's waits add up to exact totals for each window. Shared with BPF code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/profile_kind.h"
#include "model/window_bounds.h"

enum wait_kind {
    WAIT_CPU,
    WAIT_LOCK,
    WAIT_CONDITION,
    WAIT_DISK,
    WAIT_NETWORK,
    WAIT_POLL,
    WAIT_TIMER,
    WAIT_OTHER,
    WAIT_KIND_COUNT,
};

/* An engine's kind for a futex wait that looks like a lock's, without proof. Its stack settles it; no profile has it.
 */
#define WAIT_MAYBE_LOCK WAIT_KIND_COUNT
#define WAIT_ENGINE_KINDS (WAIT_MAYBE_LOCK + 1)

/* In place of a kind: lock waits of a runtime's own tasks, such as goroutines. No thread is off the CPU for them. */
#define WAIT_OF_TASKS WAIT_ENGINE_KINDS

SHARED_INLINE bool wait_goes_to_lock_stream(uint32_t kind)
{
    return kind == WAIT_LOCK || kind == WAIT_MAYBE_LOCK;
}

/* The collector that gets such waits. One that is on alone has them all. */
SHARED_INLINE enum profile_kind wait_profile(uint32_t kind, unsigned profiles)
{
    bool lock_alone = !(profiles & PROFILE_BIT(PROFILE_OFFCPU));
    return lock_alone || (wait_goes_to_lock_stream(kind) && profiles & PROFILE_BIT(PROFILE_LOCK)) ? PROFILE_LOCK
                                                                                                  : PROFILE_OFFCPU;
}

const char *wait_kind_name(enum wait_kind kind);

/* The values of the label `cause`. */
#define CAUSE_THROTTLED "throttled"
#define CAUSE_GC "gc"

/* A thread that is stuck on one of the others is the problem, however quiet it is. */
SHARED_INLINE bool wait_can_be_idle(uint32_t kind)
{
    return kind != WAIT_CPU && kind != WAIT_LOCK && kind != WAIT_DISK && kind < WAIT_KIND_COUNT;
}

SHARED_INLINE bool wait_is_for_descriptor(uint32_t kind)
{
    return kind == WAIT_NETWORK || kind == WAIT_POLL;
}

/* What an engine found out about a sampled wait. Those up to AWAITS_REPLY come from its sockets; see socket_wait.h. */
enum awaited {
    AWAITS_UNKNOWN,
    AWAITS_WORK,
    AWAITS_WORK_IN_PART, /* these two: by those that were read, and a peer may owe a reply on another */
    AWAITS_UNKNOWN_IN_PART,
    AWAITS_CLIENT, /* which is slow to read */
    AWAITS_PUSH,   /* work, from a peer */
    AWAITS_REPLY,
    AWAITS_TIMEOUT, /* nobody woke it from its futex */
    AWAITS_INPUT,   /* it reads standard input, which is a pipe or a terminal */
};

SHARED_INLINE bool awaited_is_clients(enum awaited awaits)
{
    return awaits == AWAITS_WORK || awaits == AWAITS_WORK_IN_PART;
}

/* One stretch off the CPU: blocked until woken_ns, then runnable. A preempted thread was never blocked. */
struct wait {
    uint64_t start_ns;
    uint64_t woken_ns;
    uint64_t end_ns;       /* WAIT_ONGOING until the thread runs; woken_ns likewise */
    uint64_t throttled_ns; /* of the runnable time, taken to be its beginning, in which a CPU quota held it back */
    uint64_t lock_address; /* the futex, or 0 */
    uint32_t kind;
    uint16_t lock_shape; /* an enum lock_shape */
    uint8_t has_timeout;
    uint8_t awaits; /* an enum awaited; only in a sample */
    /* Thread ids as the process itself sees them, which is how its locks record them. */
    uint32_t own_tid;
    uint32_t holder_tid; /* when the wait began, or 0 */
    uint64_t asked_ns;   /* tells which of the holder's stacks is this wait's */
};

#define WAIT_ONGOING (~0ULL)

SHARED_INLINE bool wait_has_peer(const struct wait *wait)
{
    return wait->awaits == AWAITS_REPLY || wait->awaits == AWAITS_PUSH;
}

/* The kind of a poll that waits for one socket. */
SHARED_INLINE uint32_t wait_kind_awaiting(uint32_t kind, enum awaited awaits)
{
    bool is_for_one = awaits == AWAITS_REPLY || awaits == AWAITS_PUSH || awaits == AWAITS_CLIENT;
    return kind == WAIT_POLL && is_for_one ? WAIT_NETWORK : kind;
}

/* From this length on, the time between two waits that blocked counts as a possible stall. */
#define LONG_RUN_NS (10 * NS_PER_MS)

struct wait_total {
    uint64_t count;      /* a wait counts in the window where it ends */
    uint64_t blocked_ns; /* for WAIT_CPU, by a quota: that has the throttled time of waits of every kind */
    uint64_t runnable_ns;
};

struct wait_totals {
    struct wait_total of[WAIT_ENGINE_KINDS];
};

SHARED_INLINE uint64_t wait_totals_index(uint64_t kind)
{
    __asm__ volatile("" : "+r"(kind)); /* so that the verifier sees the check on the register that is used */
    return kind < WAIT_ENGINE_KINDS ? kind : WAIT_OTHER;
}

SHARED_INLINE uint64_t wait_overlap(uint64_t start_ns, uint64_t end_ns, uint64_t from_ns, uint64_t to_ns)
{
    start_ns = MAX(start_ns, from_ns);
    end_ns = MIN(end_ns, to_ns);
    return end_ns > start_ns ? end_ns - start_ns : 0;
}

SHARED_INLINE uint64_t wait_throttled_in(const struct wait *wait, uint64_t from_ns, uint64_t to_ns)
{
    return wait_overlap(wait->woken_ns, wait->woken_ns + wait->throttled_ns, from_ns, to_ns);
}

/* Adds the part of the wait that lies in [from_ns, to_ns), but for its throttled time. */
SHARED_INLINE void wait_total_add(struct wait_total *total, const struct wait *wait, uint64_t from_ns, uint64_t to_ns)
{
    total->count += wait->end_ns >= from_ns && wait->end_ns < to_ns;
    total->blocked_ns += wait_overlap(wait->start_ns, wait->woken_ns, from_ns, to_ns);
    total->runnable_ns += wait_overlap(wait->woken_ns + wait->throttled_ns, wait->end_ns, from_ns, to_ns);
}

SHARED_INLINE void wait_totals_add(struct wait_totals *totals, const struct wait *wait, uint64_t from_ns,
                                   uint64_t to_ns)
{
    wait_total_add(&totals->of[wait_totals_index(wait->kind)], wait, from_ns, to_ns);
    if (wait->throttled_ns)
        totals->of[WAIT_CPU].blocked_ns += wait_throttled_in(wait, from_ns, to_ns);
}

/* A thread's finished waits. Only the thread's own scheduler events write it, and they take over an old window's slot
 * when they first charge a new one. A reader changes nothing, so it can neither race with them nor count anything
 * twice. */
struct wait_account {
    struct window_waits {
        uint64_t start_ns;
        struct wait_totals totals;
    } windows[KEPT_WINDOWS];
};

SHARED_INLINE void wait_account_charge(struct wait_account *account, const struct wait *wait,
                                       const struct window_bounds *bounds)
{
    uint64_t end_ns = WAIT_ONGOING;
    for (unsigned age = 0; age < KEPT_WINDOWS; age++) {
        struct window_waits *window = &account->windows[window_bounds_slot(bounds, age)];
        uint64_t start_ns = bounds->start_ns[age];
        if (window->start_ns != start_ns)
            *window = (struct window_waits){.start_ns = start_ns};
        wait_totals_add(&window->totals, wait, start_ns, end_ns);
        if (wait->start_ns >= start_ns)
            return;
        end_ns = start_ns;
    }
}

/* The totals for one of the kept windows. `ongoing` may be NULL. */
struct wait_totals wait_account_read(const struct wait_account *account, const struct wait *ongoing, uint64_t start_ns,
                                     uint64_t end_ns);

/* The kernel's count of CPU time starts and stops some microseconds away from the switches that bound a wait. This
 * scales the totals, by no more than that explains, towards the time that the count leaves. Returns what remains of
 * that time: the thread was on a CPU, but a hypervisor or an interrupt had taken it. */
uint64_t wait_totals_fit(struct wait_totals *totals, uint64_t off_cpu_ns);
