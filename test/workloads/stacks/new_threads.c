/* Starts threads on one CPU while it keeps that busy, so that each has to wait before its first instruction. */
#include <sched.h>

#include "workload.h"

static void *do_nothing(void *argument)
{
    return argument;
}

NAMED static void start_and_spin(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, do_nothing, NULL) == 0);
    burn_ns(2 * MS);
    REQUIRE(pthread_join(thread, NULL) == 0);
}

int main(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
    for (int i = 0; i < 150; i++)
        start_and_spin();
}
