/* wait_kinds ROUNDS: one thread for each way to wait, named after it. The main thread wakes those that need it. */
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "thread_times.h"

#define ROUND_NS (50 * MS)

static uint64_t rounds;
static int connection[2];
static pthread_mutex_t turn_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn_changed = PTHREAD_COND_INITIALIZER;
static uint64_t turn;
static pthread_mutex_t held_mutex = PTHREAD_MUTEX_INITIALIZER;

static void in_nanosleep(uint64_t round)
{
    (void)round;
    sleep_ns(ROUND_NS);
}

static void in_poll(uint64_t round)
{
    (void)round;
    struct pollfd urgent = {.fd = connection[0], .events = POLLPRI};
    REQUIRE(poll(&urgent, 1, ROUND_NS / MS) == 0);
}

static void in_epoll(uint64_t round)
{
    (void)round;
    struct epoll_event event;
    int fd = epoll_create1(0);
    REQUIRE(epoll_wait(fd, &event, 1, ROUND_NS / MS) == 0);
    close(fd);
}

static void in_recv(uint64_t round)
{
    REQUIRE(recv(connection[1], &round, 1, 0) == 1);
}

static void in_socket_read(uint64_t round)
{
    REQUIRE(read(connection[0], &round, 1) == 1);
}

static void in_condition(uint64_t round)
{
    pthread_mutex_lock(&turn_mutex);
    while (turn <= round)
        pthread_cond_wait(&turn_changed, &turn_mutex);
    pthread_mutex_unlock(&turn_mutex);
}

static void in_mutex(uint64_t round)
{
    (void)round;
    pthread_mutex_lock(&held_mutex);
    pthread_mutex_unlock(&held_mutex);
}

static void in_sigwait(uint64_t round)
{
    (void)round;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN);
    REQUIRE(sigwaitinfo(&signals, NULL) == SIGRTMIN);
}

static struct waiter {
    const char *name;
    void (*wait)(uint64_t round);
    pthread_t thread;
} waiters[] = {
    {"nanosleep", in_nanosleep, 0},
    {"poll", in_poll, 0},
    {"epoll", in_epoll, 0},
    {"recv", in_recv, 0},
    {"socket_read", in_socket_read, 0},
    {"condition", in_condition, 0},
    {"mutex", in_mutex, 0},
    {"sigwait", in_sigwait, 0},
};

static NAMED void wait_rounds(const struct waiter *waiter)
{
    struct thread_times start = thread_times_now();
    for (uint64_t round = 0; round < rounds; round++)
        waiter->wait(round);
    print_times_since(waiter->name, start);
    KEEP_FRAME();
}

static void *run_waiter(void *waiter)
{
    wait_rounds(waiter);
    return NULL;
}

static void connect_on_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 1) == 0);
    REQUIRE(getsockname(listener, (struct sockaddr *)&address, &length) == 0);
    connection[0] = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connect(connection[0], (struct sockaddr *)&address, length) == 0);
    connection[1] = accept(listener, NULL, NULL);
    close(listener);
}

int main(int argc, char **argv)
{
    rounds = number_argument(argc, argv, 1);
    connect_on_loopback();
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    size_t count = sizeof(waiters) / sizeof(waiters[0]);
    pthread_mutex_lock(&held_mutex);
    for (size_t i = 0; i < count; i++)
        waiters[i].thread = start_thread(waiters[i].name, run_waiter, &waiters[i]);
    for (uint64_t round = 0; round < rounds; round++) {
        sleep_ns(ROUND_NS);
        REQUIRE(write(connection[0], "x", 1) == 1 && write(connection[1], "x", 1) == 1);
        pthread_mutex_lock(&turn_mutex);
        turn++;
        pthread_mutex_unlock(&turn_mutex);
        pthread_cond_signal(&turn_changed);
        kill(getpid(), SIGRTMIN);
    }
    pthread_mutex_unlock(&held_mutex);
    for (size_t i = 0; i < count; i++)
        pthread_join(waiters[i].thread, NULL);
    return 0;
}
