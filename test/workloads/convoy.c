/* convoy MODE ROUNDS: four workers wait for a mutex on the heap that another thread holds, while it sleeps (MODE is
 * "sleep"), computes ("compute") or does either only briefly ("brief"). Prints how long the workers waited. */
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "workload.h"

#define WORKERS 4

static pthread_mutex_t *mutex;
static atomic_bool finished;
static _Atomic uint64_t waited_ns;

static pthread_mutex_t statistics = PTHREAD_MUTEX_INITIALIZER;

/* It has a lock of its own, but not while it waits. */
NAMED static void talk_to_disk(void)
{
    pthread_mutex_lock(&statistics);
    pthread_mutex_unlock(&statistics);
    sleep_ns(20 * MS);
}

NAMED static void compress_pages(uint64_t duration_ns)
{
    burn_ns(duration_ns);
}

/* Neither holder is at the leaf of its stack, and each ends in a jump to the unlock. */
NAMED static void flush_cache(void)
{
    pthread_mutex_lock(mutex);
    talk_to_disk();
    pthread_mutex_unlock(mutex);
}

NAMED static void begin_transaction(void)
{
    pthread_mutex_lock(mutex);
}

NAMED static void rebuild_index(uint64_t duration_ns)
{
    begin_transaction();
    compress_pages(duration_ns);
    pthread_mutex_unlock(mutex);
}

NAMED static void handle_request(void)
{
    uint64_t start_ns = wall_ns();
    pthread_mutex_lock(mutex);
    waited_ns += wall_ns() - start_ns;
    pthread_mutex_unlock(mutex);
    KEEP_FRAME();
}

static void *work(void *unused)
{
    while (!finished) {
        handle_request();
        sleep_ns(MS / 4);
    }
    return unused;
}

int main(int argc, char **argv)
{
    uint64_t rounds = number_argument(argc, argv, 2);
    mutex = malloc(sizeof(*mutex));
    REQUIRE(mutex && pthread_mutex_init(mutex, NULL) == 0);
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        workers[i] = start_thread("worker", work, NULL);
    for (uint64_t round = 0; round < rounds; round++) {
        if (strcmp(argv[1], "sleep") == 0)
            flush_cache();
        else
            rebuild_index(strcmp(argv[1], "brief") == 0 ? 2 * MS : 20 * MS);
        sleep_ns(2 * MS);
    }
    finished = true;
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    print_figure("waited", waited_ns);
    free(mutex);
    return 0;
}
