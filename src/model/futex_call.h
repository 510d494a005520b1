/* A blocked thread's system call, and what it asks for if it is futex(2). Shared with BPF code. */
#pragma once

#include "model/wait.h"

struct wait_call {
    int64_t number; /* the 64-bit one; negative outside a system call, as in a page fault */
    uint64_t arguments[4];
    bool is_32_bit; /* see compat_call.h */
};

/* Newer than the oldest supported headers, and the same everywhere. */
enum {
    CALL_EPOLL_PWAIT2 = 441,
    CALL_FUTEX_WAITV = 449,
    CALL_FUTEX_WAIT = 455
};

enum futex_command {
    FUTEX_COMMAND_WAIT = 0,
    FUTEX_COMMAND_LOCK_PI = 6,
    FUTEX_COMMAND_WAIT_BITSET = 9,
    FUTEX_COMMAND_LOCK_PI2 = 13,
};

struct futex_call {
    uint32_t command; /* an enum futex_command, or another */
    uint32_t value;   /* the thread sleeps if the futex holds this */
    bool inherits_priority;
    bool is_private;
    bool uses_wall_clock;
    bool has_timeout;
};

SHARED_INLINE struct futex_call futex_call_of(const struct wait_call *call)
{
    enum {
        COMMAND_MASK = 0x7f,
        PRIVATE = 0x80,
        REALTIME = 0x100
    };
    uint32_t command = call->arguments[1] & COMMAND_MASK;
    return (struct futex_call){
        .command = command,
        .value = (uint32_t)call->arguments[2],
        .inherits_priority = command == FUTEX_COMMAND_LOCK_PI || command == FUTEX_COMMAND_LOCK_PI2,
        .is_private = call->arguments[1] & PRIVATE,
        .uses_wall_clock = call->arguments[1] & REALTIME,
        .has_timeout = call->arguments[3],
    };
}

/* A timespec of a 64-bit program. */
struct futex_timeout {
    uint64_t seconds;
    uint64_t nanoseconds;
};

/* On the scale of `start_ns`, which the wall clock is `wall_offset_ns` ahead of. */
SHARED_INLINE uint64_t futex_deadline_ns(const struct wait_call *call, struct futex_timeout timeout, uint64_t start_ns,
                                         uint64_t wall_offset_ns)
{
    struct futex_call futex = futex_call_of(call);
    uint64_t time_ns = timeout.seconds * NS_PER_S + timeout.nanoseconds;
    return futex.command == FUTEX_COMMAND_WAIT ? start_ns + time_ns
                                               : time_ns - (futex.uses_wall_clock ? wall_offset_ns : 0);
}

/* A timer is set a moment before its thread leaves the CPU, and may fire late. The upper bound makes the answer "no"
 * where the clocks disagree, as in a time namespace. */
SHARED_INLINE bool futex_timed_out(uint64_t deadline_ns, uint64_t woken_ns)
{
    return woken_ns + NS_PER_MS - deadline_ns < 100 * NS_PER_MS;
}
