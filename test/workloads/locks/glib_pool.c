/* See pool.h. */
#include "pool.h"

/* As in glib.h, so that only the library is needed. */
struct g_mutex {
    void *word;
};

struct g_cond {
    void *words[2];
};

void g_mutex_lock(struct g_mutex *mutex);
void g_mutex_unlock(struct g_mutex *mutex);
void g_cond_signal(struct g_cond *condition);
void g_cond_wait(struct g_cond *condition, struct g_mutex *mutex);
void *g_thread_pool_new(void (*run)(void *job, void *data), void *data, int threads, int exclusive, void *error);
int g_thread_pool_push(void *pool, void *job, void *error);

static struct g_mutex accounts;
static pthread_barrier_t all_started;

static void name_thread(void *job, void *data)
{
    (void)job, (void)data;
    pthread_setname_np(pthread_self(), "pool");
    pthread_barrier_wait(&all_started);
}

/* A GCond sleeps on its count of signals, so this one sleeps on the value of a held mutex. */
static void *await_third_signal(void *unused)
{
    static struct g_mutex mutex;
    static struct g_cond condition;
    g_cond_signal(&condition);
    g_cond_signal(&condition);
    g_mutex_lock(&mutex);
    for (;;)
        g_cond_wait(&condition, &mutex);
    return unused;
}

static void hold(void)
{
    g_mutex_lock(&accounts);
}

static void release(void)
{
    g_mutex_unlock(&accounts);
}

static NAMED void pass(void)
{
    hold();
    release();
}

int main(void)
{
    pthread_barrier_init(&all_started, NULL, POOL_THREADS);
    void *pool = g_thread_pool_new(name_thread, NULL, POOL_THREADS - 1, 1, NULL);
    for (int i = 1; i < POOL_THREADS; i++)
        g_thread_pool_push(pool, pool, NULL);
    pthread_barrier_wait(&all_started);
    start_thread("pool", await_third_signal, NULL);
    run_contest(hold, release, pass);
}
