/* bystanders: timers end the waits of several threads, on a CPU where another computes and sends to a loopback socket.
 * The first thread is woken through standard input, until that has a "q". */
#include <netinet/in.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "cpus.h"

static atomic_bool is_over;

static int open_loopback_socket(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof(address);
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    REQUIRE(bind(fd, (struct sockaddr *)&address, length) == 0);
    REQUIRE(getsockname(fd, (struct sockaddr *)&address, &length) == 0);
    REQUIRE(connect(fd, (struct sockaddr *)&address, length) == 0);
    return fd;
}

static NAMED void *stand_by(void *unused)
{
    char byte = 0;
    for (int fd = open_loopback_socket(); !is_over; spin(2000))
        REQUIRE(send(fd, &byte, 1, 0) == 1 && recv(fd, &byte, 1, 0) == 1);
    return unused;
}

static NAMED void *time_out(void *unused)
{
    int fd = open_loopback_socket(), timer = timerfd_create(CLOCK_MONOTONIC, 0);
    REQUIRE(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000}, sizeof(struct timeval)) == 0);
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    while (!is_over) {
        uint64_t word, until_ns = clock_ns(CLOCK_REALTIME) + MS;
        pthread_cond_timedwait(&never, &mutex,
                               &(struct timespec){(time_t)(until_ns / (1000 * MS)), (long)(until_ns % (1000 * MS))});
        REQUIRE(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 1) == 0);
        REQUIRE(recv(fd, &word, sizeof(word), 0) < 0);
        timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = MS}, NULL);
        REQUIRE(read(timer, &word, sizeof(word)) == sizeof(word));
        sleep_ns(MS);
    }
    return unused;
}

static NAMED void read_commands(void)
{
    for (char byte = 0; byte != 'q' && read(STDIN_FILENO, &byte, 1) == 1;)
        continue;
}

int main(void)
{
    int cpus[2] = {0};
    find_cpus(cpus);
    move_to(cpus[1]);
    pthread_t threads[] = {start_thread("bystander", stand_by, NULL), start_thread("sleeper", time_out, NULL),
                           start_thread("sleeper", time_out, NULL)};
    puts("ready");
    fflush(stdout);
    read_commands();
    is_over = true;
    for (size_t i = 0; i < sizeof(threads) / sizeof(*threads); i++)
        pthread_join(threads[i], NULL);
}
