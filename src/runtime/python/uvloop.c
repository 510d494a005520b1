/*
 * Releases add members, so these are found by their shape:
 *
 *   any transport   { ..., high water, low water, protocol, server or None, ... }
 *   TCPTransport    { ..., int has peer's name, int has own name, sockaddr_storage peer's, sockaddr_storage own }
 */
#include "runtime/python/uvloop.h"

#include <netinet/in.h>
#include <string.h>

#define FIRST_WORD 6
#define WORDS 24

/* 0 if it is not found. */
static uint64_t find_server(struct asyncio_reader *reader, uint64_t transport)
{
    uint64_t words[WORDS];
    if (!memory_cache_read(reader->pages, python_member(&reader->settings->layout, transport, 0), words, sizeof(words)))
        return 0;
    for (size_t i = FIRST_WORD; i + 3 < WORDS; i++) {
        uint64_t high = words[i], low = words[i + 1], protocol = words[i + 2], server = words[i + 3];
        bool has_limits = low <= high && high <= INT32_MAX;
        enum object_kind kind = has_limits && protocol > INT32_MAX && protocol % 8 == 0 && server
                                    ? asyncio_kind(reader, server)
                                    : OBJECT_OTHER;
        if (kind == OBJECT_NONE || kind == OBJECT_UVLOOP_SERVER)
            return server;
    }
    return 0;
}

static bool read_peer(struct asyncio_reader *reader, uint64_t transport, char peer[PEER_TEXT_BYTES])
{
    struct {
        int32_t has_peer, has_own;
        union {
            struct sockaddr_storage any;
            struct sockaddr_in v4;
            struct sockaddr_in6 v6;
        } peer, own;
    } end;
    uint64_t type = asyncio_member(reader, transport, PYTHON_OBJECT_TYPE);
    uint64_t bytes = asyncio_lasting_member(reader, type, PYTHON_TYPE_BYTES);
    if (bytes < sizeof(end) || !memory_cache_read(reader->pages, transport + bytes - sizeof(end), &end, sizeof(end)) ||
        end.has_peer != 1 || end.has_own != 1 || end.peer.any.ss_family != end.own.any.ss_family)
        return false;
    struct peer_address address = {.family = end.peer.any.ss_family, .port = end.peer.v4.sin_port};
    if (address.family == AF_INET)
        memcpy(address.bytes, &end.peer.v4.sin_addr, sizeof(end.peer.v4.sin_addr));
    else if (address.family == AF_INET6)
        memcpy(address.bytes, &end.peer.v6.sin6_addr, sizeof(end.peer.v6.sin6_addr));
    else
        return false;
    peer_address_format(&address, peer);
    return true;
}

void uvloop_describe_transport(struct asyncio_reader *reader, uint64_t transport, struct suspended_task *wait,
                               char peer[PEER_TEXT_BYTES])
{
    uint64_t server = find_server(reader, transport);
    if (asyncio_kind(reader, server) == OBJECT_UVLOOP_SERVER)
        wait->is_idle = true;
    else if (server && read_peer(reader, transport, peer))
        wait->peer = peer;
}
