/*
 * Is a wait on sockets for a reply, or for work? Shared with BPF code.
 *
 * The system call cannot tell: a server and a client both wait in poll or recv. The sockets can. Each one gets a role
 * from who opened it and who spoke last, and the roles of all that one call watches give the answer. Where the
 * evidence allows both, a thread that watches one connection is taken to wait for a reply, since to hide a slow back
 * end is the worse mistake; an event loop is taken to wait for work.
 */
#pragma once

#include "model/wait.h"

enum socket_origin {
    SOCKET_OF_UNKNOWN_ORIGIN, /* one of a pair, or of another family */
    SOCKET_LISTENING,
    SOCKET_ACCEPTED,
    SOCKET_OPENED,
};

struct socket_facts {
    uint8_t origin;
    bool awaits_room; /* to write in, or the connection itself */
    bool has_history; /* only TCP keeps what follows `spoke_last` */
    bool spoke_last;  /* without a history: the other end has yet to read it */
    bool has_retransmitted;
    uint32_t segments_sent; /* those with data */
    uint32_t segments_received;
    uint64_t bytes_sent;
    uint64_t bytes_received;
    uint64_t sent_ago_ns; /* before any data, these two count from the handshake */
    uint64_t received_ago_ns;
};

/* A wait as far as it has come. */
struct wait_progress {
    uint64_t waited_ns;
    uint64_t woken_ago_ns; /* of one that has ended; rounded up to the clock of a socket's times */
    bool has_ended;
    bool was_seen_to_begin;
};

/* From SOCKET_MAY_OWE on, in the order of how surely the peer owes something. */
enum socket_role {
    SOCKET_TELLS_NOTHING,
    SOCKET_BRINGS_WORK,
    SOCKET_HAS_REQUEST, /* an accepted one whose client spoke last */
    SOCKET_HAS_SLOW_CLIENT,
    SOCKET_PUSHES, /* an opened one whose peer sends unasked, as a queue or a primary does */
    SOCKET_MAY_OWE,
    SOCKET_OWES_MORE, /* it has answered, but TLS's session tickets or a reply's headers are not the reply */
    SOCKET_OWES,
};

/* A reply that has begun is over after this long a silence, or this long after its request. */
#define REPLY_SILENCE_NS (5 * NS_PER_S)
#define REPLY_SPAN_NS (60 * NS_PER_S)
/* As long as an SMTP client waits for one (RFC 5321, 4.5.3.2.1). After that it is a subscription without news. */
#define GREETING_NS (300 * NS_PER_S)

/* A thread that reads for others was already waiting when one of them wrote. A segment also leaves late when it was
 * lost, held back by Nagle's algorithm, or queued behind an upload. */
SHARED_INLINE bool socket_was_written_meanwhile(const struct socket_facts *socket, const struct wait_progress *wait)
{
    enum {
        UPLOAD_SEGMENT_BYTES = 1000
    };
    return wait->waited_ns >= NS_PER_S && socket->sent_ago_ns < wait->waited_ns / 2 && !socket->has_retransmitted &&
           socket->bytes_sent < (uint64_t)socket->segments_sent * UPLOAD_SEGMENT_BYTES;
}

/* A server of TLS 1.3 sends its session tickets after the client's first request has left. */
SHARED_INLINE bool socket_has_only_shaken_hands(const struct socket_facts *socket)
{
    enum {
        MOST_SEGMENTS = 5,
        CERTIFICATE_BYTES = 1000
    };
    return socket->segments_sent > 1 && socket->segments_sent <= MOST_SEGMENTS &&
           socket->bytes_received >= CERTIFICATE_BYTES && socket->sent_ago_ns < socket->received_ago_ns + NS_PER_S;
}

SHARED_INLINE bool socket_is_downloading(const struct socket_facts *socket)
{
    enum {
        LEAST_BYTES_PER_S = 64 * 1024
    };
    return socket->bytes_received / LEAST_BYTES_PER_S > socket->sent_ago_ns / NS_PER_S;
}

SHARED_INLINE enum socket_role socket_role_of_opened(const struct socket_facts *socket,
                                                     const struct wait_progress *wait)
{
    if (socket->awaits_room)
        return SOCKET_OWES;
    if (!socket->has_history)
        return socket->spoke_last ? SOCKET_OWES : SOCKET_MAY_OWE;
    bool ended_the_wait = wait->has_ended && socket->received_ago_ns <= wait->woken_ago_ns;
    /* MySQL and SMTP servers speak first. */
    if (!socket->segments_sent)
        return socket->segments_received <= ended_the_wait && socket->sent_ago_ns < GREETING_NS ? SOCKET_OWES_MORE
                                                                                                : SOCKET_PUSHES;
    if (socket_was_written_meanwhile(socket, wait))
        return SOCKET_PUSHES;
    if (socket->spoke_last || (ended_the_wait && socket->sent_ago_ns < wait->waited_ns + REPLY_SPAN_NS))
        return SOCKET_OWES;
    bool is_flowing = socket->received_ago_ns < REPLY_SILENCE_NS &&
                      (socket->sent_ago_ns < REPLY_SPAN_NS || socket_is_downloading(socket));
    return is_flowing || socket_has_only_shaken_hands(socket) ? SOCKET_OWES_MORE : SOCKET_PUSHES;
}

SHARED_INLINE enum socket_role socket_role_of(const struct socket_facts *socket, const struct wait_progress *wait)
{
    if (socket->origin == SOCKET_OPENED)
        return socket_role_of_opened(socket, wait);
    if (socket->origin == SOCKET_ACCEPTED && socket->awaits_room)
        return SOCKET_HAS_SLOW_CLIENT;
    /* A request that has only now come is what the thread was waiting for. */
    if (socket->origin == SOCKET_ACCEPTED && socket->segments_received && !socket->spoke_last &&
        socket->received_ago_ns > wait->woken_ago_ns)
        return SOCKET_HAS_REQUEST;
    return socket->origin == SOCKET_OF_UNKNOWN_ORIGIN ? SOCKET_TELLS_NOTHING : SOCKET_BRINGS_WORK;
}

/* The files that one call watches. */
struct watched_files {
    uint32_t count; /* also those that are no sockets */
    uint32_t roles; /* a bit for each that some socket has */
    bool is_epoll;
    bool has_more; /* than were read */
};

#define ROLE_BIT(role) (1U << (role))

/* Heartbeats and one-way logs are unanswered too. A server waits for a peer only while a client waits for it. */
SHARED_INLINE bool watched_files_hold_up_a_client(const struct watched_files *files)
{
    return files->roles & ROLE_BIT(SOCKET_HAS_REQUEST) && files->roles & ROLE_BIT(SOCKET_OWES);
}

SHARED_INLINE enum awaited watched_files_await(const struct watched_files *files, const struct wait_progress *wait)
{
    /* A client library watches its connection, and perhaps a pair of descriptors by which it can be woken. */
    enum {
        MOST_OF_ONE_CALLER = 3
    };
    bool serves = files->roles & (ROLE_BIT(SOCKET_BRINGS_WORK) | ROLE_BIT(SOCKET_HAS_REQUEST));
    if (watched_files_hold_up_a_client(files))
        return AWAITS_REPLY;
    if (serves)
        return files->has_more ? AWAITS_WORK_IN_PART : AWAITS_WORK;
    /* Its listener may be among the rest. */
    if (files->has_more && files->is_epoll)
        return AWAITS_UNKNOWN_IN_PART;
    bool is_alone = files->count == 1;
    bool is_one_caller = is_alone || (!files->is_epoll && files->count <= MOST_OF_ONE_CALLER);
    bool is_brief = wait->was_seen_to_begin && wait->waited_ns < REPLY_SILENCE_NS;
    if (files->roles & ROLE_BIT(SOCKET_OWES) || (is_one_caller && files->roles & ROLE_BIT(SOCKET_OWES_MORE)) ||
        (files->roles & ROLE_BIT(SOCKET_MAY_OWE) && (is_alone || (is_one_caller && is_brief))))
        return AWAITS_REPLY;
    if (files->roles & ROLE_BIT(SOCKET_HAS_SLOW_CLIENT))
        return AWAITS_CLIENT;
    if (files->has_more)
        return AWAITS_UNKNOWN_IN_PART;
    return is_alone && files->roles & ROLE_BIT(SOCKET_PUSHES) ? AWAITS_PUSH : AWAITS_UNKNOWN;
}
