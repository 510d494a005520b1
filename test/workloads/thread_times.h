/* Where the calling thread's time went, by its own clocks and the scheduler's statistics. */
#pragma once

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "workload.h"

struct thread_times {
    uint64_t wall_ns;
    uint64_t cpu_ns;
    uint64_t run_delay_ns;
};

static inline uint64_t run_delay_ns(void)
{
    char text[96] = "";
    int fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    REQUIRE(fd >= 0 && read(fd, text, sizeof(text) - 1) > 0);
    close(fd);
    char *after_run_time;
    strtoull(text, &after_run_time, 10);
    return strtoull(after_run_time, NULL, 10);
}

/* Of the whole process. */
static inline uint64_t context_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
}

static inline struct thread_times thread_times_now(void)
{
    /* A preemption between the readings would be in one of them and not in the others. */
    struct thread_times now;
    do {
        now.run_delay_ns = run_delay_ns();
        now.cpu_ns = thread_cpu_ns();
        now.wall_ns = wall_ns();
    } while (now.run_delay_ns != run_delay_ns());
    return now;
}

static inline void print_part(const char *name, const char *part, uint64_t value)
{
    printf("%s.%s %llu\n", name, part, (unsigned long long)value);
}

/* In code that never sleeps, this is the time that a hypervisor took the CPU away. */
static inline uint64_t blocked_ns_between(struct thread_times start, struct thread_times end)
{
    uint64_t known = end.cpu_ns - start.cpu_ns + end.run_delay_ns - start.run_delay_ns;
    return end.wall_ns - start.wall_ns > known ? end.wall_ns - start.wall_ns - known : 0;
}

/* Prints NAME.wall, .cpu, .off_cpu, .run_delay and .blocked for the time since `start`. */
static inline void print_times_since(const char *name, struct thread_times start)
{
    struct thread_times end = thread_times_now();
    uint64_t wall = end.wall_ns - start.wall_ns, cpu = end.cpu_ns - start.cpu_ns;
    uint64_t run_delay = end.run_delay_ns - start.run_delay_ns;
    print_part(name, "wall", wall);
    print_part(name, "cpu", cpu);
    print_part(name, "run_delay", run_delay);
    print_part(name, "off_cpu", wall > cpu ? wall - cpu : 0);
    print_part(name, "blocked", blocked_ns_between(start, end));
    fflush(stdout);
}
