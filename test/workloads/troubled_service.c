/* troubled_service RUN_MS CONVOY_AT_MS CONVOY_MS
 * A service with a CPU hot spot, a leak and one lock convoy, beside 64 idle threads, a poller and a pool of
 * connections that workers really wait for. */
#include <stdatomic.h>
#include <sys/epoll.h>

#include "workload.h"

#define IDLE_THREADS 64
#define WORKERS 4

static pthread_mutex_t config_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t connection_returned = PTHREAD_COND_INITIALIZER;
static int free_connections = 2;
static atomic_int is_stopping;
static void *volatile last_block;

static NAMED void *wait_for_job(void *unused)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    while (!is_stopping)
        pthread_cond_wait(&never, &mutex);
    return unused;
}

static NAMED void *poll_clients(void *unused)
{
    int fd = epoll_create1(0);
    for (struct epoll_event event; !is_stopping;)
        epoll_wait(fd, &event, 1, 50);
    return unused;
}

static NAMED void read_config(void)
{
    pthread_mutex_lock(&config_lock);
    pthread_mutex_unlock(&config_lock);
    KEEP_FRAME();
}

static NAMED void reload_config(uint64_t hold_ns)
{
    pthread_mutex_lock(&config_lock);
    sleep_ns(hold_ns);
    pthread_mutex_unlock(&config_lock);
    KEEP_FRAME();
}

static NAMED void query_database(void)
{
    sleep_ns(8 * MS);
    KEEP_FRAME();
}

static NAMED void borrow_connection(void)
{
    pthread_mutex_lock(&pool_lock);
    while (!free_connections)
        pthread_cond_wait(&connection_returned, &pool_lock);
    free_connections--;
    pthread_mutex_unlock(&pool_lock);
    KEEP_FRAME();
}

static NAMED void return_connection(void)
{
    pthread_mutex_lock(&pool_lock);
    free_connections++;
    pthread_cond_signal(&connection_returned);
    pthread_mutex_unlock(&pool_lock);
    KEEP_FRAME();
}

static NAMED void checksum_body(void)
{
    burn_ns(MS);
}

static NAMED void parse_headers(void)
{
    burn_ns(MS / 5);
}

static NAMED void remember_session(void)
{
    last_block = malloc(64 * 1024);
}

static NAMED void render_reply(void)
{
    void *reply = last_block = malloc(256 * 1024);
    free(reply);
    KEEP_FRAME();
}

static NAMED void *serve_requests(void *unused)
{
    while (!is_stopping) {
        parse_headers();
        read_config();
        borrow_connection();
        query_database();
        return_connection();
        checksum_body();
        remember_session();
        render_reply();
    }
    return unused;
}

int main(int argc, char **argv)
{
    uint64_t run_ns = number_argument(argc, argv, 1) * MS, convoy_at_ns = number_argument(argc, argv, 2) * MS;
    uint64_t convoy_ns = number_argument(argc, argv, 3) * MS;
    REQUIRE(convoy_at_ns + convoy_ns <= run_ns);
    for (int i = 0; i < IDLE_THREADS; i++)
        start_thread("spare", wait_for_job, NULL);
    start_thread("poller", poll_clients, NULL);
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        workers[i] = start_thread("worker", serve_requests, NULL);

    sleep_ns(convoy_at_ns);
    print_figure("convoy.start", clock_ns(CLOCK_REALTIME));
    reload_config(convoy_ns);
    sleep_ns(run_ns - convoy_at_ns - convoy_ns);
    is_stopping = 1;
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    return 0;
}
