/* alloc_leak: 30 threads free their own blocks and each other's. One function leaks, and prints how much. */
#include <stdatomic.h>

#include "blocks.h"

#define THREADS 30
#define ROUNDS 3000

static _Atomic(void *) exchange[64];

static NAMED void balanced_pair(size_t size)
{
    free(checked(malloc(size)));
}

static NAMED void hand_over(size_t size, unsigned place)
{
    free(atomic_exchange(&exchange[place % 64], checked(malloc(size))));
}

static NAMED void leak(size_t size)
{
    checked(malloc(size));
}

static void *work(void *argument)
{
    uint64_t leaked = 0, balanced = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        size_t size = 8 * KIB + (round * 7919) % (32 * KIB);
        balanced_pair(size / 4);
        hand_over(size / 4, round + (uintptr_t)argument);
        balanced += size / 4;
        if (round % 2) {
            leak(size);
            leaked += size;
        }
        if (round % 20 == 0)
            sleep_ns(5 * MS);
    }
    print_figure("leak", leaked);
    print_figure("balanced", balanced);
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = start_thread("worker", work, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 64; i++)
        free(exchange[i]);
    return 0;
}
