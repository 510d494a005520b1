/*
 * The frame of poll.(*FD).Read or Write holds a pointer to its FD, in a place that only the compiler knows. So each
 * word of the innermost frames is tried: the right one leads to a runtime.pollDesc that names this goroutine as its
 * waiter.
 *
 *   net.netFD { poll.FD { ..., pd *pollDesc, ... }, family, sotype, isConnected, net, laddr, raddr }
 *
 * Only dialling sets isConnected, so it tells a wait for a reply from a wait for a request.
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
};

static bool may_be_object(uint64_t word, uint64_t goroutine)
{
    return word % 16 == 0 && word >= 4096 && word - goroutine + HEAP_SPAN < 2 * HEAP_SPAN;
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
    uint64_t family = fd[WORD_FAMILY];
    if ((family != AF_UNIX && family != AF_INET && family != AF_INET6) || fd[WORD_TYPE] > SOCK_SEQPACKET)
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
