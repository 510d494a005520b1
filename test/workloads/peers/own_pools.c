/* A server with pools and timers of its own, under functions that no list knows. Its clients are a child process, and
 * stop coming after a line of input. */
#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "workload.h"

#define QUEUE_LENGTH 256

static sem_t clients, jobs, turn;
static int queue[QUEUE_LENGTH];
static atomic_uint taken;

struct listener {
    int socket;
    struct sockaddr_in address;
};

static struct listener listen_on_loopback(void)
{
    struct listener listener = {socket(AF_INET, SOCK_STREAM, 0),
                                {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
    struct sockaddr *address = (struct sockaddr *)&listener.address;
    socklen_t length = sizeof(listener.address);
    REQUIRE(bind(listener.socket, address, length) == 0 && listen(listener.socket, 64) == 0);
    REQUIRE(getsockname(listener.socket, address, &length) == 0);
    return listener;
}

/* Each request comes a little after its connection, so the worker has to wait for it. */
static void be_clients(const struct listener *listener)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        int connection = socket(AF_INET, SOCK_STREAM, 0);
        REQUIRE(connect(connection, (const struct sockaddr *)&listener->address, sizeof(listener->address)) == 0);
        sleep_ns(10 * MS);
        REQUIRE(write(connection, "?", 1) == 1);
        close(connection);
        sleep_ns(20 * MS);
    }
}

static NAMED void *accepts(void *listener)
{
    for (unsigned queued = 0;; queued++) {
        queue[queued % QUEUE_LENGTH] = accept(((struct listener *)listener)->socket, NULL, NULL);
        sem_post(&clients);
    }
    return NULL;
}

static NAMED int take_client(void)
{
    sem_wait(&clients);
    return queue[taken++ % QUEUE_LENGTH];
}

static NAMED void read_request(int client)
{
    char request;
    REQUIRE(read(client, &request, 1) >= 0);
    KEEP_FRAME();
}

static NAMED void *reads(void *unused)
{
    for (;;) {
        int client = take_client();
        read_request(client);
        close(client);
    }
    return unused;
}

static NAMED void *schedules(void *unused)
{
    for (;;) {
        usleep(100000);
        sem_post(&jobs);
    }
    return unused;
}

static NAMED void *runs_jobs(void *unused)
{
    for (;;)
        sem_wait(&jobs);
    return unused;
}

static NAMED void *reports(void *unused)
{
    for (;;)
        usleep(20000);
    return unused;
}

static NAMED void handle_slowly(void)
{
    usleep(150000);
    KEEP_FRAME();
}

/* Its queue is never empty. */
static NAMED void *saturated(void *unused)
{
    for (;;)
        handle_slowly();
    return unused;
}

static NAMED void await_client(const struct listener *listener, int timeout_ms)
{
    poll(&(struct pollfd){.fd = listener->socket, .events = POLLIN}, 1, timeout_ms);
    KEEP_FRAME();
}

static NAMED void await_turn(void)
{
    sem_wait(&turn);
    KEEP_FRAME();
}

/* It waits for a fellow, which keeps the turn while it waits for its own client. */
static NAMED void *needs_turn(void *listener)
{
    for (;;) {
        await_client(listener, 20);
        await_turn();
    }
    return NULL;
}

static NAMED void *has_turn(void *listener)
{
    for (;;) {
        await_client(listener, 100);
        sem_post(&turn);
    }
    return NULL;
}

int main(void)
{
    static struct listener busy, silent;
    busy = listen_on_loopback();
    silent = listen_on_loopback();
    REQUIRE(sem_init(&clients, 0, 0) == 0 && sem_init(&jobs, 0, 0) == 0 && sem_init(&turn, 0, 0) == 0);
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (!child)
        be_clients(&busy);
    start_thread("accepts", accepts, &busy);
    start_thread("schedules", schedules, NULL);
    start_thread("reports", reports, NULL);
    start_thread("needs_turn", needs_turn, &silent);
    start_thread("has_turn", has_turn, &silent);
    for (int i = 0; i < 4; i++) {
        start_thread("reads", reads, NULL);
        start_thread("runs_jobs", runs_jobs, NULL);
        start_thread("saturated", saturated, NULL);
    }
    wait_for_go();
    kill(child, SIGKILL);
    return pause();
}
