/* duty_cycles MS COUNT WORK_US CYCLE_US...: for each triple, a pool of threads that work once in each cycle. Three
 * quarters of the work is in parse and the rest in render. They begin on a line of input, and sleep for good once the
 * time is over, so that their own clocks can be read from outside before and after. */
#include <stdatomic.h>

#include "workload.h"

#define MAX_POOLS 8

struct pool {
    uint64_t count, work_ns, rest_ns;
};

static uint64_t end_ns;
static pthread_barrier_t start, finish;
static _Atomic uint64_t parse_ns, render_ns;

INLINED uint64_t work_for(uint64_t work_ns)
{
    uint64_t start_ns = thread_cpu_ns(), used_ns;
    do {
        spin(20000);
        used_ns = thread_cpu_ns() - start_ns;
    } while (used_ns < work_ns);
    return used_ns;
}

static NAMED void parse(uint64_t work_ns)
{
    parse_ns += work_for(work_ns);
}

static NAMED void render(uint64_t work_ns)
{
    render_ns += work_for(work_ns);
}

static void *serve(void *argument)
{
    const struct pool *pool = argument;
    unsigned seed = (unsigned)gettid();
    pthread_barrier_wait(&start);
    sleep_ns((uint64_t)rand_r(&seed) % (pool->rest_ns + 1));
    while (wall_ns() < end_ns) {
        parse(pool->work_ns / 4 * 3);
        render(pool->work_ns / 4);
        if (pool->rest_ns)
            sleep_ns(pool->rest_ns);
    }
    pthread_barrier_wait(&finish);
    pause();
    return NULL;
}

int main(int argc, char **argv)
{
    static struct pool pools[MAX_POOLS];
    int pool_count = (argc - 2) / 3;
    unsigned threads = 1;
    REQUIRE(pool_count <= MAX_POOLS);
    for (int i = 0; i < pool_count; i++) {
        pools[i].count = number_argument(argc, argv, 2 + 3 * i);
        pools[i].work_ns = number_argument(argc, argv, 3 + 3 * i) * 1000;
        pools[i].rest_ns = number_argument(argc, argv, 4 + 3 * i) * 1000 - pools[i].work_ns;
        threads += pools[i].count;
    }
    pthread_barrier_init(&start, NULL, threads);
    pthread_barrier_init(&finish, NULL, threads);
    for (int i = 0; i < pool_count; i++) {
        for (uint64_t thread = 0; thread < pools[i].count; thread++)
            start_thread((char[]){'p', 'o', 'o', 'l', '-', (char)('a' + i), '\0'}, serve, &pools[i]);
    }
    wait_for_go();
    end_ns = wall_ns() + number_argument(argc, argv, 1) * MS;
    pthread_barrier_wait(&start);
    pthread_barrier_wait(&finish);
    print_figure("parse", parse_ns);
    print_figure("render", render_ns);
    puts("done");
    fflush(stdout);
    pause();
    return 0;
}
