/* The sockets of a process's network namespace, as /proc/PID/net lists them. */
#pragma once

#include <stdbool.h>

#include "model/peer_address.h"

struct listed_socket {
    uint64_t inode;
    bool is_listening;
    bool is_named;            /* a Unix socket that has a path: a listener, or one that it accepted */
    uint16_t port;            /* its own */
    struct peer_address peer; /* family 0 if it has none, and for a Unix socket */
};

/* A line of "tcp", "tcp6", "udp", "udp6" or "unix". False for a heading, and for a socket that no file has. */
bool proc_parse_socket(const char *line, bool is_unix, struct listed_socket *socket);

/* Visits up to `most` lines of one of those. TCP's listeners come first. The kernel walks a whole hash table for it. */
void proc_list_sockets(uint32_t pid, const char *table, size_t most,
                       void (*visit)(void *context, const struct listed_socket *socket), void *context);

/* The table that lists a descriptor of that thread, or NULL. */
const char *proc_socket_table(uint32_t tid, uint32_t fd);
