#include "engine/perf/socket_check.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "model/socket_wait.h"
#include "model/wait_call.h"
#include "process/socket_diag.h"

#define MOST_WATCHED 8
#define MOST_LISTED 2048
#define MOST_KNOWN (2 * MOST_LISTED)
/* Reading takes a hundredth of the time, and two seconds' worth of that at once. */
#define BUDGET_DIVISOR 100
#define BURST_NS (2 * NS_PER_S)

struct known_socket {
    uint64_t inode;
    uint16_t origin;
    bool is_nameless; /* a Unix socket that may be a client's, or one of a pair */
    bool was_asked;   /* which of those it is */
    bool is_unlisted; /* a TCP socket beyond the part that was read */
    uint16_t family;
    uint16_t port;
    uint8_t address[16];
};

void socket_check_init(struct socket_check *check)
{
    *check =
        (struct socket_check){.known = HASH_TABLE_OF(struct known_socket, inode), .clients = HASH_SET_OF(uint32_t)};
}

void socket_check_clear(struct socket_check *check)
{
    hash_table_clear(&check->known);
    hash_table_clear(&check->clients);
}

struct listing {
    struct hash_table *known;
    struct hash_table listening_ports;
    bool is_unix;
};

static void remember(void *context, const struct listed_socket *socket)
{
    struct listing *listing = context;
    if (socket->is_listening)
        hash_table_insert(&listing->listening_ports, &socket->port, NULL);
    bool serves = socket->is_named || hash_table_find(&listing->listening_ports, &socket->port);
    /* One that has yet to connect is looked up when a thread waits for it. */
    struct known_socket *known = serves || socket->peer.family || listing->is_unix
                                     ? hash_table_insert(listing->known, &socket->inode, NULL)
                                     : NULL;
    if (!known)
        return;
    *known = (struct known_socket){.inode = socket->inode,
                                   .origin = serves                ? SOCKET_ACCEPTED
                                             : socket->peer.family ? SOCKET_OPENED
                                                                   : SOCKET_OF_UNKNOWN_ORIGIN,
                                   .is_nameless = listing->is_unix && !serves,
                                   .family = socket->peer.family,
                                   .port = socket->peer.port};
    memcpy(known->address, socket->peer.bytes, sizeof(known->address));
}

static bool can_afford(const struct socket_check *check)
{
    return check->paid_until_ns <= clock_monotonic_ns() + BURST_NS;
}

static void pay(struct socket_check *check, uint64_t cpu_start_ns)
{
    check->paid_until_ns =
        MAX(check->paid_until_ns, clock_monotonic_ns()) + (clock_thread_cpu_ns() - cpu_start_ns) * BUDGET_DIVISOR;
}

/* NULL if the budget is spent. */
static struct known_socket *find(struct socket_check *check, uint32_t tid, uint32_t fd, uint64_t inode)
{
    struct known_socket *known = hash_table_find(&check->known, &inode);
    if (known || !can_afford(check))
        return known;
    if (check->known.count >= MOST_KNOWN)
        hash_table_clear(&check->known);
    if (check->clients.count >= MOST_KNOWN)
        hash_table_clear(&check->clients);
    uint64_t start_ns = clock_thread_cpu_ns();
    const char *table = proc_socket_table(tid, fd);
    if (table) {
        struct listing listing = {&check->known, HASH_SET_OF(uint16_t), strcmp(table, "unix") == 0};
        uint8_t family = strcmp(table, "tcp") == 0 ? AF_INET : strcmp(table, "tcp6") == 0 ? AF_INET6 : 0;
        if (!family || !socket_diag_list_tcp(tid, family, MOST_LISTED, remember, &listing))
            proc_list_sockets(tid, table, MOST_LISTED, remember, &listing);
        hash_table_clear(&listing.listening_ports);
    }
    pay(check, start_ns);
    /* One that was not listed would only be missed again. */
    bool is_unlisted;
    struct known_socket *found = hash_table_insert(&check->known, &inode, &is_unlisted);
    if (found && is_unlisted)
        found->is_unlisted = table && text_starts_with(table, "tcp");
    return found;
}

static void settle_nameless(struct socket_check *check, uint32_t tid, struct known_socket *known)
{
    if (!known || !known->is_nameless || known->was_asked || !can_afford(check))
        return;
    uint64_t start_ns = clock_thread_cpu_ns();
    known->was_asked = true;
    if (socket_diag_has_named_peer(tid, known->inode))
        known->origin = SOCKET_OPENED;
    pay(check, start_ns);
}

struct watched {
    struct pollfd fds[MOST_WATCHED];
    size_t count;
    bool is_brief;
};

static void read_poll(struct watched *watched, const struct blocked_call *blocked)
{
    const uint64_t *arguments = blocked->call->arguments;
    size_t bytes = MIN((uint32_t)arguments[1], MOST_WATCHED) * sizeof(*watched->fds);
    watched->count =
        process_access_read_resident(blocked->access, arguments[0], watched->fds, bytes) / sizeof(*watched->fds);
    /* ppoll has a pointer there. */
    watched->is_brief =
        blocked->call->number == __NR_ppoll ? arguments[2] != 0 : (uint32_t)arguments[2] < REPLY_SILENCE_NS / NS_PER_MS;
}

static void read_select(struct watched *watched, const struct blocked_call *blocked)
{
    const uint64_t *arguments = blocked->call->arguments;
    size_t limit = MIN((uint32_t)arguments[0], FD_SETSIZE);
    fd_set sets[2] = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(sets); i++) {
        if (arguments[1 + i])
            process_access_read_resident(blocked->access, arguments[1 + i], &sets[i],
                                         (limit + CHAR_BIT - 1) / CHAR_BIT);
    }
    for (int fd = 0; (size_t)fd < limit && watched->count < MOST_WATCHED; fd++) {
        short events = (short)((FD_ISSET(fd, &sets[0]) ? POLLIN : 0) | (FD_ISSET(fd, &sets[1]) ? POLLOUT : 0));
        if (events)
            watched->fds[watched->count++] = (struct pollfd){.fd = fd, .events = events};
    }
}

static struct watched read_watched(const struct blocked_call *blocked)
{
    struct watched watched = {0};
    int64_t number = blocked->call->number;
    if (blocked->kind == WAIT_NETWORK)
        watched.fds[watched.count++] = (struct pollfd){.fd = (int)blocked->call->arguments[0],
                                                       .events = wait_call_awaits_room(number) ? POLLOUT : POLLIN};
    else if (blocked->kind == WAIT_POLL && wait_call_is_poll(number))
        read_poll(&watched, blocked);
    /* A 32-bit program's first select has its arguments in memory. */
    else if (blocked->kind == WAIT_POLL && wait_call_is_select(number) && !blocked->call->is_32_bit)
        read_select(&watched, blocked);
    return watched;
}

/* 0 for any other file. */
static uint64_t socket_inode(uint32_t tid, int fd)
{
    char path[64];
    struct statx file = {0};
    snprintf(path, sizeof(path), "/proc/%u/fd/%d", tid, fd);
    statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &file);
    return S_ISSOCK(file.stx_mode) ? file.stx_ino : 0;
}

enum awaited socket_check_judge(struct socket_check *check, const struct blocked_call *blocked,
                                struct peer_address *peer)
{
    struct watched watched = read_watched(blocked);
    struct wait_progress progress = {.was_seen_to_begin = watched.is_brief};
    struct watched_files files = {.count = (uint32_t)watched.count};
    enum socket_role peer_role = SOCKET_TELLS_NOTHING;
    *peer = (struct peer_address){0};
    for (size_t i = 0; i < watched.count; i++) {
        const struct pollfd *fd = &watched.fds[i];
        uint64_t inode = fd->events & (POLLIN | POLLOUT) ? socket_inode(blocked->tid, fd->fd) : 0;
        if (!inode)
            continue;
        struct known_socket *known = find(check, blocked->tid, (uint32_t)fd->fd, inode);
        settle_nameless(check, blocked->tid, known);
        struct socket_facts facts = {.origin = known ? (uint8_t)known->origin : SOCKET_OF_UNKNOWN_ORIGIN,
                                     .awaits_room = fd->events & POLLOUT};
        bool is_doubted = (!known || known->is_unlisted) && hash_table_find(&check->clients, &blocked->pid);
        /* A poll would otherwise pass for idle, and it may be a client's. */
        if (blocked->kind == WAIT_POLL && (is_doubted || (known && known->is_nameless && watched.count == 1)))
            facts.origin = SOCKET_OPENED;
        if (is_doubted && !peer->family)
            peer->family = PEER_UNKNOWN;
        enum socket_role role = socket_role_of(&facts, &progress);
        files.roles |= ROLE_BIT(role);
        if (known && known->origin == SOCKET_OPENED && role > peer_role) {
            peer_role = role;
            *peer = (struct peer_address){.family = known->family, .port = known->port};
            memcpy(peer->bytes, known->address, sizeof(known->address));
        }
    }
    enum awaited awaits = watched_files_await(&files, &progress);
    peer->family = awaits == AWAITS_REPLY ? peer->family : 0;
    if (peer->family)
        hash_table_insert(&check->clients, &blocked->pid, NULL);
    return awaits;
}
