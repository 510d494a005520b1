/* event_loop CLIENTS HAS_REQUEST: a server's epoll with that many quiet clients, and perhaps one that has sent a
 * request. It asks a slow peer again and again. Prints the peer's port. */
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "workload.h"

static struct sockaddr_in address = {.sin_family = AF_INET};
static int listener, instance;

struct connection {
    int opened;
    int accepted;
};

static struct connection connect_to_self(void)
{
    int opened = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connect(opened, (struct sockaddr *)&address, sizeof(address)) == 0);
    return (struct connection){opened, accept(listener, NULL, NULL)};
}

static void watch(int fd)
{
    REQUIRE(epoll_ctl(instance, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0);
}

static void *answer_late(void *fd)
{
    for (char byte; read(*(int *)fd, &byte, 1) == 1;) {
        sleep_ns(200 * MS);
        REQUIRE(write(*(int *)fd, &byte, 1) == 1);
    }
    return NULL;
}

static NAMED void *run_loop(void *fd)
{
    for (char byte = '?';;) {
        REQUIRE(write(*(int *)fd, &byte, 1) == 1);
        REQUIRE(epoll_wait(instance, &(struct epoll_event){0}, 1, -1) == 1 && read(*(int *)fd, &byte, 1) == 1);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    struct rlimit files;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &files) == 0);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(listener, 8) == 0);
    REQUIRE(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) == 0);
    print_figure("port", ntohs(address.sin_port));

    instance = epoll_create1(0);
    watch(listener);
    for (uint64_t i = number_argument(argc, argv, 1); i--;)
        watch(connect_to_self().accepted);
    static struct connection client, peer;
    client = connect_to_self();
    peer = connect_to_self();
    char byte = '?';
    sleep_ns(20 * MS);
    if (number_argument(argc, argv, 2))
        REQUIRE(write(client.opened, &byte, 1) == 1 && read(client.accepted, &byte, 1) == 1);
    watch(client.accepted);
    watch(peer.opened);
    start_thread("peer", answer_late, &peer.accepted);
    start_thread("loop", run_loop, &peer.opened);
    wait_for_go();
    return 0;
}
