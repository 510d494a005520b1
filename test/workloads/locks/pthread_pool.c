/* See pool.h. */
#include <semaphore.h>

#include "pool.h"

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static sem_t jobs;

static void *await_work(void *unused)
{
    pthread_mutex_lock(&queue);
    while (pthread_cond_wait(&has_work, &queue) == 0)
        continue;
    return unused;
}

static void *await_job(void *unused)
{
    sem_wait(&jobs);
    return unused;
}

static void hold(void)
{
    pthread_mutex_lock(&accounts);
}

static void release(void)
{
    pthread_mutex_unlock(&accounts);
}

static NAMED void pass(void)
{
    hold();
    release();
}

int main(void)
{
    REQUIRE(sem_init(&jobs, 0, 0) == 0);
    start_thread("pool", await_job, NULL);
    for (int i = 1; i < POOL_THREADS; i++)
        start_thread("pool", await_work, NULL);
    run_contest(hold, release, pass);
}
