#include "base/clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/macros.h"

uint64_t clock_read_ns(clockid_t id)
{
    struct timespec now;
    return clock_gettime(id, &now) == 0 ? (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec : 0;
}

uint64_t clock_monotonic_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

double clock_system_call_ns(void)
{
    enum {
        ROUNDS = 8,
        CALLS = 64
    };
    uint64_t least_ns = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start_ns = clock_monotonic_ns();
        for (int call = 0; call < CALLS; call++)
            syscall(SYS_getppid);
        least_ns = MIN(least_ns, clock_monotonic_ns() - start_ns);
    }
    return (double)least_ns / CALLS;
}

static uint64_t system_now_ns(struct clock *clock)
{
    return clock_monotonic_ns() - (uint64_t)CONTAINER_OF(clock, struct system_clock, clock)->namespace_offset_ns;
}

static uint64_t system_wall_ns(struct clock *clock UNUSED)
{
    return clock_read_ns(CLOCK_REALTIME);
}

static int system_wait(struct clock *clock, struct pollfd *fds, size_t count, uint64_t deadline_ns)
{
    for (;;) {
        uint64_t now_ns = system_now_ns(clock);
        uint64_t left_ns = deadline_ns > now_ns ? deadline_ns - now_ns : 0;
        struct timespec timeout = {(time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S)};
        int ready = ppoll(fds, count, deadline_ns == CLOCK_NEVER ? NULL : &timeout, NULL);
        if (ready >= 0 || errno != EINTR)
            return ready;
    }
}

int64_t clock_parse_namespace_offset_ns(const char *text)
{
    char *field = strstr(text, "monotonic");
    if (!field)
        return 0;
    int64_t seconds = strtoll(field + strlen("monotonic"), &field, 10);
    return seconds * (int64_t)NS_PER_S + strtoll(field, NULL, 10);
}

static int64_t read_namespace_offset_ns(void)
{
    char text[256];
    return file_read_text(AT_FDCWD, "/proc/self/timens_offsets", text, sizeof(text)) < 0
               ? 0
               : clock_parse_namespace_offset_ns(text);
}

void system_clock_init(struct system_clock *system)
{
    *system = (struct system_clock){{system_now_ns, system_wall_ns, system_wait}, read_namespace_offset_ns()};
}

uint64_t clock_thread_cpu_ns(void)
{
    return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t clock_pthread_cpu_ns(pthread_t thread)
{
    clockid_t id;
    return pthread_getcpuclockid(thread, &id) == 0 ? clock_read_ns(id) : 0;
}

uint64_t clock_process_cpu_ns(pid_t pid)
{
    clockid_t id;
    return clock_getcpuclockid(pid, &id) == 0 ? clock_read_ns(id) : 0;
}

uint64_t clock_tick_ns(void)
{
    struct timespec tick = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return (uint64_t)tick.tv_nsec;
}
