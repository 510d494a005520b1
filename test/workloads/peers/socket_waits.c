/* socket_waits PATH: threads that wait on sockets in every way, each named for its case. They are all waiting by the
 * time of "ready". Prints the ports of the servers, whose Unix socket is PATH. */
#include <netinet/in.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "workload.h"

#define DELAY_NS (40 * MS)

enum call {
    CALL_RECV,
    CALL_READ,
    CALL_POLL,
    CALL_SELECT,
    CALL_EPOLL
};

enum script {
    ASKS,         /* and is answered late, again and again */
    ASKS_IN_VAIN, /* once */
    UPLOADS,      /* to a peer that does not read */
    LISTENS,      /* and the peer sends unasked */
    SERVES,       /* a client that takes its time between requests */
    SERVES_STUCK, /* a client that does not read */
    ACCEPTS,
};

static const struct waiter {
    const char *name;
    int family;
    enum call call;
    enum script script;
} waiters[] = {
    {"reply_recv", AF_INET, CALL_RECV, ASKS},        {"reply_read", AF_INET, CALL_READ, ASKS},
    {"reply_poll", AF_INET, CALL_POLL, ASKS},        {"reply_select", AF_INET, CALL_SELECT, ASKS},
    {"reply_epoll", AF_INET, CALL_EPOLL, ASKS},      {"reply_ipv6", AF_INET6, CALL_POLL, ASKS},
    {"reply_unix", AF_UNIX, CALL_POLL, ASKS},        {"hung_recv", AF_INET, CALL_RECV, ASKS_IN_VAIN},
    {"hung_poll", AF_INET, CALL_POLL, ASKS_IN_VAIN}, {"hung_unix", AF_UNIX, CALL_RECV, ASKS_IN_VAIN},
    {"hung_upload", AF_INET, CALL_RECV, UPLOADS},    {"subscriber", AF_INET, CALL_POLL, LISTENS},
    {"server_recv", AF_INET, CALL_RECV, SERVES},     {"server_poll", AF_INET, CALL_POLL, SERVES},
    {"server_epoll", AF_INET, CALL_EPOLL, SERVES},   {"server_unix", AF_UNIX, CALL_READ, SERVES},
    {"server_accept", AF_INET, CALL_RECV, ACCEPTS},  {"server_stuck", AF_INET, CALL_RECV, SERVES_STUCK},
};

struct end {
    const struct waiter *waiter;
    int fd;
};

static NAMED void receive(int fd, enum call call)
{
    char byte;
    if (call == CALL_POLL) {
        REQUIRE(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 600000) == 1);
    } else if (call == CALL_SELECT) {
        fd_set readable = {0};
        FD_SET(fd, &readable);
        REQUIRE(select(fd + 1, &readable, NULL, NULL, NULL) == 1);
    } else if (call == CALL_EPOLL) {
        struct epoll_event event = {.events = EPOLLIN};
        int instance = epoll_create1(0);
        REQUIRE(epoll_ctl(instance, EPOLL_CTL_ADD, fd, &event) == 0 && epoll_wait(instance, &event, 1, -1) == 1);
        close(instance);
    }
    REQUIRE((call == CALL_READ ? read(fd, &byte, 1) : recv(fd, &byte, 1, 0)) == 1);
}

static void *run_waiter(void *argument)
{
    static const char block[64 * 1024];
    const struct end *end = argument;
    enum script script = end->waiter->script;
    for (;;) {
        if (script == ACCEPTS) {
            accept(end->fd, NULL, NULL);
        } else if (script == UPLOADS || script == SERVES_STUCK) {
            REQUIRE(write(end->fd, block, sizeof(block)) > 0);
        } else {
            if (script != LISTENS)
                REQUIRE(write(end->fd, "?", 1) == 1);
            receive(end->fd, end->waiter->call);
        }
    }
    return NULL;
}

static void *run_other_end(void *argument)
{
    const struct end *end = argument;
    for (;;) {
        if (end->waiter->script != LISTENS)
            receive(end->fd, CALL_RECV);
        sleep_ns(DELAY_NS);
        REQUIRE(write(end->fd, "!", 1) == 1);
    }
    return NULL;
}

struct listener {
    int fd;
    socklen_t length;
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
        struct sockaddr_un local;
    } address;
};

/* Its descriptor is -1 where the family is missing. */
static struct listener listen_on(int family, const char *path)
{
    struct listener listener = {socket(family, SOCK_STREAM, 0), sizeof(listener.address),
                                .address.any = {.sa_family = family}};
    if (family == AF_INET)
        listener.address.ipv4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else if (family == AF_INET6)
        listener.address.ipv6.sin6_addr = in6addr_loopback;
    else
        snprintf(listener.address.local.sun_path, sizeof(listener.address.local.sun_path), "%s", path);
    if (bind(listener.fd, &listener.address.any, sizeof(listener.address.local)) != 0)
        return (struct listener){.fd = -1};
    REQUIRE(listen(listener.fd, 8) == 0 && getsockname(listener.fd, &listener.address.any, &listener.length) == 0);
    if (family != AF_UNIX)
        print_figure(family == AF_INET ? "ipv4" : "ipv6", ntohs(listener.address.ipv4.sin_port));
    return listener;
}

static void start(const char *name, void *(*run)(void *), const struct waiter *waiter, int fd)
{
    struct end *end = malloc(sizeof(*end));
    *end = (struct end){waiter, fd};
    start_thread(name, run, end);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    struct listener listeners[] = {[AF_UNIX] = listen_on(AF_UNIX, argv[1]),
                                   [AF_INET] = listen_on(AF_INET, NULL),
                                   [AF_INET6] = listen_on(AF_INET6, NULL)};
    for (const struct waiter *waiter = waiters; waiter < waiters + sizeof(waiters) / sizeof(*waiters); waiter++) {
        const struct listener *listener = &listeners[waiter->family];
        if (listener->fd < 0 || waiter->script == ACCEPTS)
            continue;
        int opened = socket(waiter->family, SOCK_STREAM, 0);
        REQUIRE(connect(opened, &listener->address.any, listener->length) == 0);
        int accepted = accept(listener->fd, NULL, NULL);
        bool serves = waiter->script == SERVES || waiter->script == SERVES_STUCK;
        start(waiter->name, run_waiter, waiter, serves ? accepted : opened);
        if (waiter->script == ASKS || waiter->script == LISTENS || waiter->script == SERVES)
            start("other_end", run_other_end, waiter, serves ? opened : accepted);
    }
    for (const struct waiter *waiter = waiters; waiter < waiters + sizeof(waiters) / sizeof(*waiters); waiter++) {
        if (waiter->script == ACCEPTS)
            start(waiter->name, run_waiter, waiter, listeners[waiter->family].fd);
    }
    sleep_ns(3 * DELAY_NS);
    wait_for_go();
    return 0;
}
