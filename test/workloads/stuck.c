/* stuck: two threads deadlock, one sleeps for ten minutes, and one waits for a mutex until the first line of input. */
#include "workload.h"

pthread_mutex_t left_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t right_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t gate_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

static NAMED void lock_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(second);
    KEEP_FRAME();
}

static NAMED void *left_first(void *unused)
{
    lock_both(&left_mutex, &right_mutex);
    return unused;
}

static NAMED void *right_first(void *unused)
{
    lock_both(&right_mutex, &left_mutex);
    return unused;
}

static NAMED void *sleeper(void *unused)
{
    sleep(600);
    return unused;
}

static NAMED void after_gate(void)
{
    pause();
    KEEP_FRAME();
}

static NAMED void *gated(void *unused)
{
    pthread_mutex_lock(&gate_mutex);
    after_gate();
    return unused;
}

int main(void)
{
    pthread_barrier_init(&both_hold_one, NULL, 2);
    pthread_mutex_lock(&gate_mutex);
    start_thread("left_first", left_first, NULL);
    start_thread("right_first", right_first, NULL);
    start_thread("sleeper", sleeper, NULL);
    start_thread("gated", gated, NULL);
    wait_for_go();
    pthread_mutex_unlock(&gate_mutex);
    wait_for_go();
    return 0;
}
