/*
 * Nothing says which word of a frame is the socket, but the right one is an object whose lock for reading this thread
 * holds. Nor does a socket remember who opened it. But a server's port is shared by many connections, and a client's is
 * not.
 */
#include "runtime/hotspot/sockets.h"

#include <arpa/inet.h>
#include <string.h>

#define MAX_WORDS 128
#define MAX_PARTNERS 8
#define FIRST_USUAL_CLIENT_PORT 32768

static uint64_t find_socket(struct java_heap *heap, uint64_t thread, struct memory_range frames)
{
    for (size_t i = 0; i < MIN(frames.bytes / 8, MAX_WORDS); i++) {
        uint64_t objects[3];
        for (size_t k = java_heap_guess(heap, memory_cache_number(heap->memory, frames.address + i * 8, 8), objects);
             k--;) {
            uint64_t lock = java_heap_field(heap, java_heap_field(heap, objects[k], FIELD_readLock), FIELD_sync);
            if (lock && java_heap_field(heap, lock, FIELD_exclusiveOwnerThread) == thread)
                return objects[k];
        }
    }
    return 0;
}

/* A port that others push out of its slot more often than it comes back is no server's. */
static unsigned count_partners(struct port_count *slot, uint16_t port, uint16_t partner)
{
    if (slot->port != port && slot->count) {
        slot->count--;
        return 0;
    }
    bool is_new_partner = slot->port == port && slot->partner != partner;
    *slot = (struct port_count){port, partner, (uint16_t)MIN(slot->count + is_new_partner, MAX_PARTNERS)};
    return slot->count;
}

static bool is_accepted(struct java_ports *ports, uint16_t local, uint16_t remote)
{
    unsigned clients = count_partners(&ports->local[local % ARRAY_LENGTH(ports->local)], local, remote);
    unsigned connections = count_partners(&ports->remote[remote % ARRAY_LENGTH(ports->remote)], remote, local);
    return clients != connections ? clients > connections
                                  : local < FIRST_USUAL_CLIENT_PORT && remote >= FIRST_USUAL_CLIENT_PORT;
}

/* `host` is an InetAddress. */
static bool read_host(struct java_heap *heap, uint64_t host, struct peer_address *address)
{
    size_t length;
    uint64_t bytes = java_heap_array(
        heap, java_heap_field(heap, java_heap_field(heap, host, FIELD_holder6), FIELD_ipaddress), &length);
    address->family = bytes ? AF_INET6 : AF_INET;
    if (bytes)
        return length == sizeof(struct in6_addr) && memory_cache_read(heap->memory, bytes, address->bytes, length);
    uint64_t holder = java_heap_field(heap, host, FIELD_holder);
    uint32_t number = htonl((uint32_t)java_heap_number(heap, holder, FIELD_address, sizeof(number)));
    memcpy(address->bytes, &number, sizeof(number));
    return number;
}

void java_describe_socket(struct java_heap *heap, struct java_ports *ports, uint64_t thread, struct memory_range frames,
                          struct suspended_task *task, char peer[PEER_TEXT_BYTES])
{
    uint64_t socket = find_socket(heap, thread, frames);
    /* A channel has each end in an InetSocketAddress. */
    uint64_t here = java_heap_field(heap, java_heap_field(heap, socket, FIELD_localAddress), FIELD_holder);
    uint64_t there = java_heap_field(heap, java_heap_field(heap, socket, FIELD_remoteAddress), FIELD_holder);
    uint16_t local = (uint16_t)java_heap_number(heap, here ?: socket, here ? FIELD_port : FIELD_localport, 4);
    uint16_t remote = (uint16_t)java_heap_number(heap, there ?: socket, FIELD_port, 4);
    task->is_idle = local && remote && is_accepted(ports, local, remote);
    struct peer_address address = {.port = htons(remote)};
    if (remote && !task->is_idle &&
        read_host(heap, java_heap_field(heap, there ?: socket, there ? FIELD_addr : FIELD_address), &address)) {
        peer_address_format(&address, peer);
        task->peer = peer;
    }
}
