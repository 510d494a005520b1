/*
 * The frame of poll.(*FD).Read or Write holds a pointer to its FD, in a place that only the compiler knows. So each
 * word of the innermost frames is tried: the right one leads to a runtime.pollDesc that names this goroutine as its
 * waiter.
 *
 *   net.netFD { poll.FD { ..., pd *pollDesc, ... }, family, sotype, isConnected, net, laddr, raddr }
 *
 * Only dialling sets isConnected, so it tells a wait for a reply from a wait for a request.
 *
 * In net/http another goroutine reads the socket, and the caller is in a select, in a method of the connection:
 *
 *   persistConn { alt, t, cacheKey, conn net.Conn, ... }      for HTTP/2, ClientConn { t, tconn net.Conn, ... }
 *
 * That interface holds a TCPConn { *netFD }, or a wrapper that begins with another, as tls.Conn does.
 */
#include "runtime/go/goroutine_socket.h"

#include <arpa/inet.h>

#include "base/macros.h"

#define MAX_TRIES 16
/* Go's heap comes in arenas of 64 MiB, which lie together. */
#define HEAP_SPAN (UINT64_C(1) << 38)

enum {
    WORD_POLL_BEFORE_1_21 = 3,
    WORD_POLL = 4,
    WORD_FAMILY = 7,
    WORD_TYPE = 8,
    WORD_IS_CONNECTED = 9,
    WORD_PEER = 15,
    FD_WORDS = 16,
    POLL_WORDS = 8,
    WORD_HTTP_SCHEME_LENGTH = 6,
    WORD_HTTP_CONN = 10,
    WORD_HTTP2_CONN = 1,
    MAX_WRAPPERS = 3,
};

static bool is_in_heap(uint64_t word, uint64_t goroutine)
{
    return word % 8 == 0 && word >= 4096 && word - goroutine + HEAP_SPAN < 2 * HEAP_SPAN;
}

static bool may_be_object(uint64_t word, uint64_t goroutine)
{
    return word % 16 == 0 && is_in_heap(word, goroutine);
}

static bool is_socket(const uint64_t *fd)
{
    uint64_t family = fd[WORD_FAMILY];
    return (family == AF_UNIX || family == AF_INET || family == AF_INET6) && fd[WORD_TYPE] <= SOCK_SEQPACKET;
}

static bool is_waited_on(const struct goroutine_target *target, const uint64_t *fd, uint64_t goroutine)
{
    uint64_t poll[POLL_WORDS];
    uint64_t address = fd[target->variables->release < 21 ? WORD_POLL_BEFORE_1_21 : WORD_POLL];
    if (fd[2] > INT32_MAX || address % 8 ||
        process_access_read_resident(target->access, address, poll, sizeof(poll)) != sizeof(poll))
        return false;
    for (size_t i = 0; i < POLL_WORDS; i++)
        if (poll[i] == goroutine)
            return true;
    return false;
}

/* A UnixAddr begins with its name, and a TCPAddr or UDPAddr with the slice of its IP and then its port. */
static void read_peer(const struct goroutine_target *target, const uint64_t *fd, char text[PEER_TEXT_BYTES])
{
    uint64_t words[4];
    struct peer_address peer = {.family = AF_UNIX};
    if (process_access_read_resident(target->access, fd[WORD_PEER], words, sizeof(words)) != sizeof(words) ||
        words[1] > sizeof(peer.bytes) ||
        (words[1] && process_access_read_resident(target->access, words[0], peer.bytes, words[1]) != words[1]))
        return;
    if (fd[WORD_FAMILY] == AF_UNIX) {
        peer.path_length = (uint16_t)words[1];
    } else {
        peer.family = words[1] == sizeof(struct in_addr) ? AF_INET : words[1] == sizeof(struct in6_addr) ? AF_INET6 : 0;
        peer.port = htons((uint16_t)words[3]);
    }
    peer_address_format(&peer, text);
}

static struct goroutine_socket try_word(const struct goroutine_target *target, uint64_t goroutine,
                                        const struct goroutine_stack *stack, uint32_t word)
{
    uint64_t fd[FD_WORDS] = {0};
    /* A word that is no pointer must not bring a page in. A file's FD is in a shorter struct. */
    if (process_access_read_resident(target->access, stack->words[word], fd, sizeof(fd)) < WORD_TYPE * sizeof(*fd) ||
        !is_waited_on(target, fd, goroutine))
        return (struct goroutine_socket){0};
    if (!is_socket(fd))
        return (struct goroutine_socket){GO_SOCKET_NONE, word, ""};
    struct goroutine_socket found = {(uint8_t)fd[WORD_IS_CONNECTED] ? GO_SOCKET_DIALLED : GO_SOCKET_SERVED, word, ""};
    if (found.kind == GO_SOCKET_DIALLED && fd[WORD_TYPE] != SOCK_RAW)
        read_peer(target, fd, found.peer);
    return found;
}

struct goroutine_socket goroutine_find_socket(const struct goroutine_target *target, uint64_t address,
                                              const struct goroutine_stack *stack, uint32_t likely_word)
{
    struct goroutine_socket found = {0};
    if (likely_word && likely_word < stack->leaf_word_count)
        found = try_word(target, address, stack, likely_word);
    /* From the callers' end, since the runtime's own frames have only stale pointers to it. */
    for (size_t word = stack->leaf_word_count, tries = 0; !found.kind && tries < MAX_TRIES && word--;) {
        if (!may_be_object(stack->words[word], address))
            continue;
        tries++;
        found = try_word(target, address, stack, (uint32_t)word);
    }
    return found;
}

/* What cannot be read is zeros. */
static void read_object(const struct goroutine_target *target, uint64_t goroutine, uint64_t address,
                        uint64_t words[FD_WORDS])
{
    memset(words, 0, FD_WORDS * sizeof(*words));
    if (is_in_heap(address, goroutine))
        process_access_read_resident(target->access, address, words, FD_WORDS * sizeof(*words));
}

struct goroutine_socket goroutine_find_http_socket(const struct goroutine_target *target, uint64_t address,
                                                   const struct goroutine_stack *stack)
{
    uint64_t words[FD_WORDS];
    read_object(target, address, stack->receiver, words);
    uint64_t scheme_length = words[WORD_HTTP_SCHEME_LENGTH];
    bool is_http1 = !words[0] && (scheme_length == strlen("http") || scheme_length == strlen("https"));
    const uint64_t *interface = words + (is_http1 ? WORD_HTTP_CONN : WORD_HTTP2_CONN);
    /* An interface's first word points into the program. */
    for (int i = 0; i <= MAX_WRAPPERS && interface[0] && !is_in_heap(interface[0], address); i++, interface = words)
        read_object(target, address, interface[1], words);
    struct goroutine_socket found = {0};
    if (interface != words)
        return found;
    read_object(target, address, words[0], words);
    if (is_socket(words) && words[WORD_TYPE] == SOCK_STREAM && (uint8_t)words[WORD_IS_CONNECTED] == 1)
        read_peer(target, words, found.peer);
    found.kind = found.peer[0] ? GO_SOCKET_DIALLED : GO_SOCKET_UNKNOWN;
    return found;
}
