/* memory_storm: for each line of its input, does what takes a profiler's memory, and answers with a number.
 *   threads COUNT  makes that the number of idle threads
 *   paths COUNT    takes that many new call paths, which are deep and differ at their ends. At each it allocates one
 *                  block. Answers with the number of blocks so far */
#include <semaphore.h>
#include <stdbool.h>
#include <string.h>

#include "workload.h"

#define SHARED_DEPTH 450
#define TURNS 20

static sem_t may_end;
static uint64_t blocks;

static void turn_0(uint64_t path, int depth);
static void turn_1(uint64_t path, int depth);

static NAMED void arrive(void)
{
    void *volatile block = malloc(1000);
    free(block);
    /* So that the profiler keeps up. */
    if (++blocks % 8 == 0)
        sleep_ns(MS / 2);
}

#define GO_ON(path, depth)                                            \
    do {                                                              \
        if ((depth) == TURNS)                                         \
            arrive();                                                 \
        else if ((depth) >= 0 && (path) >> (TURNS - 1 - (depth)) & 1) \
            turn_1(path, (depth) + 1);                                \
        else                                                          \
            turn_0(path, (depth) + 1);                                \
        KEEP_FRAME();                                                 \
    } while (0)

static NAMED void turn_0(uint64_t path, int depth)
{
    GO_ON(path, depth);
}

static NAMED void turn_1(uint64_t path, int depth)
{
    GO_ON(path, depth);
}

static void *idle(void *unused)
{
    while (sem_wait(&may_end) != 0)
        continue;
    return unused;
}

static uint64_t set_threads(uint64_t count, uint64_t wanted)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    pthread_attr_setguardsize(&attributes, 0);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    for (pthread_t thread; count < wanted; count++)
        REQUIRE(pthread_create(&thread, &attributes, idle, NULL) == 0);
    for (; count > wanted; count--)
        sem_post(&may_end);
    return count;
}

int main(void)
{
    sem_init(&may_end, 0, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    uint64_t threads = 0;
    for (char line[64]; fgets(line, sizeof(line), stdin);) {
        uint64_t count = strtoull(line + strcspn(line, " "), NULL, 10);
        bool is_paths = line[0] == 'p';
        for (uint64_t i = 0; is_paths && i < count; i++)
            turn_0(blocks, -SHARED_DEPTH);
        threads = is_paths ? threads : set_threads(threads, count);
        printf("%llu\n", (unsigned long long)(is_paths ? blocks : threads));
    }
    return 0;
}
