/* See pool.h. */
#include "pool.h"

/* As in omp.h, which only GCC has. */
int omp_get_thread_num(void);
void omp_init_lock(uint32_t *lock);
void omp_set_lock(uint32_t *lock);
void omp_unset_lock(uint32_t *lock);

static uint32_t accounts;

static void hold(void)
{
    omp_set_lock(&accounts);
}

static void release(void)
{
    omp_unset_lock(&accounts);
}

static NAMED void pass(void)
{
    hold();
    release();
}

int main(void)
{
    omp_init_lock(&accounts);
#pragma omp parallel num_threads(POOL_THREADS + 1)
    if (omp_get_thread_num())
        pthread_setname_np(pthread_self(), "pool");
    run_contest(hold, release, pass);
}
