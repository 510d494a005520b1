/* Time, and waiting for it. Code that waits takes a clock, so that tests can supply one that they advance. */
#pragma once

#include <poll.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define CLOCK_NEVER UINT64_MAX

/* Thread-safe. */
struct clock {
    uint64_t (*now_ns)(struct clock *clock);  /* on the scale of sample timestamps */
    uint64_t (*wall_ns)(struct clock *clock); /* since 1970 */
    /* Like poll(2), until now_ns reaches the deadline. Returns 0 only then, and never fails with EINTR. */
    int (*wait)(struct clock *clock, struct pollfd *fds, size_t count, uint64_t deadline_ns);
};

/* The real clock. The kernel stamps samples outside any time namespace, so this one undoes the caller's offset. */
struct system_clock {
    struct clock clock;
    int64_t namespace_offset_ns;
};

void system_clock_init(struct system_clock *system);
/* What a time namespace adds to the monotonic clock, from the text of /proc/PID/timens_offsets. */
int64_t clock_parse_namespace_offset_ns(const char *text);

/* How far the wall clock is ahead of the samples' scale. */
static inline uint64_t clock_wall_offset_ns(struct clock *clock)
{
    return clock->wall_ns(clock) - clock->now_ns(clock);
}

/* CLOCK_MONOTONIC as the caller sees it, for measuring how long something took. */
uint64_t clock_monotonic_ns(void);
/* The time of an empty one, which is the unit of costs that nothing can time. It takes about a tenth of a millisecond.
 */
double clock_system_call_ns(void);
/* The calling thread's CPU time. */
uint64_t clock_thread_cpu_ns(void);
/* The CPU time of another thread, of a process, or on the clock of either. 0 once it has gone. */
uint64_t clock_pthread_cpu_ns(pthread_t thread);
uint64_t clock_process_cpu_ns(pid_t pid);
uint64_t clock_read_ns(clockid_t id);

/* The length of one of the kernel's jiffies. */
uint64_t clock_tick_ns(void);
