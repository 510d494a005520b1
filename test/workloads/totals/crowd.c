/* crowd COUNT idle|locked: threads that sleep, or queue for one mutex, until a line of input ends the process. */
#include <string.h>

#include "workload.h"

#define STACK_BYTES (64 << 10)

static pthread_mutex_t turnstile = PTHREAD_MUTEX_INITIALIZER;

static NAMED void *stand(void *is_locked)
{
    if (is_locked)
        pthread_mutex_lock(&turnstile);
    pause();
    return NULL;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    pthread_mutex_lock(&turnstile);
    for (uint64_t count = number_argument(argc, argv, 1); count; count--) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, &small, stand, strcmp(argv[2], "locked") ? NULL : &turnstile) == 0);
    }
    wait_for_go();
    print_figure("leaving", clock_ns(CLOCK_REALTIME));
    return 0;
}
