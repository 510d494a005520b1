/* See pool.h. The lock is a semaphore, and there is no pool. */
#include <semaphore.h>

#include "pool.h"

static sem_t accounts;

static void hold(void)
{
    REQUIRE(sem_wait(&accounts) == 0);
}

static void release(void)
{
    sem_post(&accounts);
}

static NAMED void pass(void)
{
    hold();
    release();
}

int main(void)
{
    REQUIRE(sem_init(&accounts, 0, 1) == 0);
    run_contest(hold, release, pass);
}
