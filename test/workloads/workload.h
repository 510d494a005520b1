/* What the C and C++ workloads share. A workload prints its own measurements as "NAME NUMBER" lines. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000ULL

/* A function that keeps its own name and code. */
#ifdef __clang__
#define NAMED __attribute__((noinline))
#else
#define NAMED __attribute__((noipa))
#endif
#define INLINED static inline __attribute__((always_inline))

/* After a call, stops it from becoming a jump that would take the caller off the stack. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

#define REQUIRE(condition)                                                          \
    do {                                                                            \
        if (!(condition)) {                                                         \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                \
        }                                                                           \
    } while (0)

INLINED uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 * MS + (uint64_t)now.tv_nsec;
}

INLINED uint64_t wall_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

INLINED uint64_t thread_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

INLINED void spin(unsigned rounds)
{
    for (unsigned round = 0; round < rounds; round++)
        __asm__ volatile("");
}

/* Uses at least this much CPU time, nearly all of it in the caller's own code, and returns how much. */
INLINED uint64_t burn_ns(uint64_t wanted_ns)
{
    uint64_t start_ns = thread_cpu_ns(), used_ns;
    do {
        spin(100000);
        used_ns = thread_cpu_ns() - start_ns;
    } while (used_ns < wanted_ns);
    return used_ns;
}

INLINED void sleep_ns(uint64_t duration_ns)
{
    struct timespec left = {(time_t)(duration_ns / (1000 * MS)), (long)(duration_ns % (1000 * MS))};
    while (nanosleep(&left, &left) != 0)
        continue;
}

static inline void print_figure(const char *name, uint64_t value)
{
    printf("%s %llu\n", name, (unsigned long long)value);
    fflush(stdout);
}

/* Says "ready" and waits for a line on standard input, or for its end. */
static inline void wait_for_go(void)
{
    puts("ready");
    fflush(stdout);
    for (char byte = 0; byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1;)
        continue;
}

static inline uint64_t number_argument(int argc, char **argv, int index)
{
    REQUIRE(index < argc);
    return strtoull(argv[index], NULL, 0);
}

static inline pthread_t start_thread(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, argument) == 0);
    pthread_setname_np(thread, name);
    return thread;
}
