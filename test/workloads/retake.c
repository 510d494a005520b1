/* A thread is signalled on a condition variable, and then has to wait to get its mutex back. Prints for how long. */
#include <stdbool.h>

#include "workload.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool is_waiting;
static uint64_t signalled_ns;

NAMED static void *await_change(void *unused)
{
    pthread_mutex_lock(&mutex);
    for (is_waiting = true; !signalled_ns;)
        pthread_cond_wait(&changed, &mutex);
    print_figure("retaking", wall_ns() - signalled_ns);
    pthread_mutex_unlock(&mutex);
    return unused;
}

int main(void)
{
    pthread_t waiter = start_thread("waiter", await_change, NULL);
    for (bool signalled = false; !signalled; pthread_mutex_unlock(&mutex)) {
        sleep_ns(200 * MS);
        pthread_mutex_lock(&mutex);
        if ((signalled = is_waiting)) {
            signalled_ns = wall_ns();
            pthread_cond_signal(&changed);
            sleep_ns(500 * MS);
        }
    }
    return pthread_join(waiter, NULL);
}
