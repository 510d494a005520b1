/* Deadlocks two threads, and three others. One more waits behind a deadlock without being part of it, and eight fight
 * over two mutexes in a safe order. Says "ready" once it is so. */
#include "workload.h"

static pthread_mutex_t pair_first = PTHREAD_MUTEX_INITIALIZER, pair_second = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t trio_first = PTHREAD_MUTEX_INITIALIZER, trio_inheriting;
static pthread_rwlock_t trio_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER, inner = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_hold_one;

#define CROSSING(name, take_first, first, take_second, second) \
    NAMED static void *name(void *unused)                      \
    {                                                          \
        take_first(&(first));                                  \
        pthread_barrier_wait(&all_hold_one);                   \
        take_second(&(second));                                \
        KEEP_FRAME();                                          \
        return unused;                                         \
    }

CROSSING(debit, pthread_mutex_lock, pair_first, pthread_mutex_lock, pair_second)
CROSSING(credit, pthread_mutex_lock, pair_second, pthread_mutex_lock, pair_first)
CROSSING(rock, pthread_mutex_lock, trio_first, pthread_mutex_lock, trio_inheriting)
CROSSING(paper, pthread_mutex_lock, trio_inheriting, pthread_rwlock_rdlock, trio_rwlock)
CROSSING(scissors, pthread_rwlock_wrlock, trio_rwlock, pthread_mutex_lock, trio_first)

NAMED static void *wait_behind(void *unused)
{
    pthread_mutex_lock(&pair_first);
    KEEP_FRAME();
    return unused;
}

NAMED static void *contend(void *unused)
{
    for (unsigned round = 0;; round++) {
        pthread_mutex_lock(round % 2 ? &outer : &inner);
        if (round % 2)
            pthread_mutex_lock(&inner);
        sleep_ns(MS / 10);
        pthread_mutex_unlock(&inner);
        if (round % 2)
            pthread_mutex_unlock(&outer);
    }
    return unused;
}

int main(void)
{
    pthread_mutexattr_t inheriting;
    pthread_mutexattr_init(&inheriting);
    pthread_mutexattr_setprotocol(&inheriting, PTHREAD_PRIO_INHERIT);
    REQUIRE(pthread_mutex_init(&trio_inheriting, &inheriting) == 0 &&
            pthread_barrier_init(&all_hold_one, NULL, 6) == 0);
    start_thread("debit", debit, NULL);
    start_thread("credit", credit, NULL);
    start_thread("rock", rock, NULL);
    start_thread("paper", paper, NULL);
    start_thread("scissors", scissors, NULL);
    pthread_barrier_wait(&all_hold_one);
    start_thread("behind", wait_behind, NULL);
    for (int i = 0; i < 8; i++)
        start_thread("contender", contend, NULL);
    sleep_ns(100 * MS);
    wait_for_go();
    return 0;
}
