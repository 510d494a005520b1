// See pool.h.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/mutex.h>
#include <oneapi/tbb/task_arena.h>

#include "pool.h"

static tbb::mutex accounts;
static pthread_barrier_t all_started;

static NAMED void pass()
{
    tbb::mutex::scoped_lock lock(accounts);
}

int main()
{
    tbb::global_control workers(tbb::global_control::max_allowed_parallelism, POOL_THREADS + 1);
    tbb::task_arena arena(POOL_THREADS + 1);
    pthread_barrier_init(&all_started, nullptr, POOL_THREADS + 1);
    for (int i = 0; i < POOL_THREADS; i++) {
        arena.enqueue([] {
            pthread_setname_np(pthread_self(), "pool");
            pthread_barrier_wait(&all_started);
        });
    }
    pthread_barrier_wait(&all_started);
    run_contest([] { accounts.lock(); }, [] { accounts.unlock(); }, pass);
}
