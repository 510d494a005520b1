/* A listening TCP socket from "HOST:PORT", "[IPV6]:PORT", or "PORT" and ":PORT", which mean loopback. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct listen_address {
    char text[80]; /* numeric, with the port that the kernel chose for port 0 */
    bool is_loopback;
};

/* Checks only the form. */
int listen_socket_check(const char *address, struct error *error);

/* Whether both ends of a connection are on loopback. A sidecar proxy connects from there to the outer address. */
bool listen_socket_is_local(int connection_fd);

/* Returns the descriptor, which does not block. */
int listen_socket_open(const char *address, struct listen_address *bound, struct error *error);
