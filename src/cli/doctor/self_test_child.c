#include "cli/doctor/self_test_child.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/macros.h"

#define ROUNDS 12
#define NAP_NS (20 * NS_PER_MS)
#define WORK_NS (10 * NS_PER_MS)
#define BLOCK_BYTES (2 * MIB)

struct ward {
    pthread_mutex_t mutex;
    atomic_bool is_over;
};

const char *self_test_child_thread_name(enum profile_kind kind)
{
    static const char *const names[PROFILE_COUNT] = {"computing", "allocating", "contending", "sleeping"};
    return names[kind];
}

static void nap(uint64_t duration_ns)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)duration_ns}, NULL);
}

static uint64_t thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
}

static void compute(void)
{
    for (uint64_t until_ns = thread_cpu_ns() + WORK_NS; thread_cpu_ns() < until_ns;) {
        for (int i = 0; i < 100000; i++)
            __asm__ volatile("");
    }
}

/* Fresh pages too, which are all that shows without the sampler. */
static void *allocate(void *argument)
{
    for (struct ward *ward = argument; !ward->is_over; nap(NAP_NS)) {
        void *block = malloc(BLOCK_BYTES);
        __asm__ volatile("" : : "r"(block) : "memory");
        free(block);
        volatile char *pages = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED)
            continue;
        for (size_t at = 0; at < MIB; at += 4 * KIB)
            pages[at] = 1;
        munmap((void *)pages, MIB);
    }
    return NULL;
}

static void *contend(void *argument)
{
    for (struct ward *ward = argument; !ward->is_over; nap(NS_PER_MS)) {
        pthread_mutex_lock(&ward->mutex);
        pthread_mutex_unlock(&ward->mutex);
    }
    return NULL;
}

static void *sleep_on(void *argument)
{
    for (struct ward *ward = argument; !ward->is_over;)
        nap(NAP_NS);
    return NULL;
}

int self_test_child_run(void)
{
    static void *(*const jobs[PROFILE_COUNT])(void *) = {NULL, allocate, contend, sleep_on};
    struct ward ward = {PTHREAD_MUTEX_INITIALIZER, false};
    pthread_t threads[PROFILE_COUNT] = {pthread_self()};
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (jobs[kind] && pthread_create(&threads[kind], NULL, jobs[kind], &ward))
            _exit(EXIT_FAILURE);
        pthread_setname_np(threads[kind], self_test_child_thread_name(kind));
    }
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&ward.mutex);
        nap(NAP_NS);
        pthread_mutex_unlock(&ward.mutex);
        compute();
    }
    ward.is_over = true;
    for (int kind = PROFILE_CPU + 1; kind < PROFILE_COUNT; kind++)
        pthread_join(threads[kind], NULL);
    return EXIT_SUCCESS;
}
