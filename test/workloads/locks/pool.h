/* What the pool workloads share. Each starts a pool of threads that have nothing to do, says "ready", and after a line
 * on its input has a thread called "contender" wait for a lock. */
#pragma once

#include "contention.h"

#define POOL_THREADS 4
#define CONTEST_ROUNDS 15

static inline void no_tick(void)
{
}

static inline void run_contest(void (*hold)(void), void (*release)(void), void (*pass)(void))
{
    const struct contest contest = {"contender", hold, release, pass};
    wait_for_go();
    run_contests(&contest, 1, CONTEST_ROUNDS, no_tick);
    _exit(0);
}
