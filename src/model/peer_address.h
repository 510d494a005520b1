/* The other end of a connection. The struct is shared with BPF code. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PEER_PATH_BYTES 108
#define PEER_TEXT_BYTES (PEER_PATH_BYTES + 1)
#define PEER_UNKNOWN UINT16_MAX /* in place of a family */

struct peer_address {
    uint16_t family; /* AF_INET, AF_INET6 or AF_UNIX */
    union {
        uint16_t port; /* in network order */
        uint16_t path_length;
    };
    uint8_t bytes[PEER_PATH_BYTES]; /* the address in network order, or the path */
};

/* "10.0.0.7:5432", "[::1]:80", "/run/db.sock", or "@name" for an abstract socket; "[unknown]"; "" for another family.
 */
void peer_address_format(const struct peer_address *address, char text[PEER_TEXT_BYTES]);
