#include "model/peer_address.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"

static void format_path(const struct peer_address *address, char text[PEER_TEXT_BYTES])
{
    size_t length = MIN(address->path_length, sizeof(address->bytes));
    /* Some programs pad an abstract name to the whole field. */
    while (length && !address->bytes[length - 1])
        length--;
    for (size_t i = 0; i < length; i++)
        text[i] = (char)(address->bytes[i] || address->bytes[0] ? address->bytes[i] : '@');
    text[length] = '\0';
}

void peer_address_format(const struct peer_address *address, char text[PEER_TEXT_BYTES])
{
    char host[INET6_ADDRSTRLEN];
    struct in6_addr ip;
    memcpy(&ip, address->bytes, sizeof(ip));
    /* A JVM reaches IPv4 hosts through IPv6 sockets. */
    bool is_mapped = address->family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&ip);
    text[0] = '\0';
    if (address->family == PEER_UNKNOWN)
        snprintf(text, PEER_TEXT_BYTES, "[unknown]");
    else if (address->family == AF_UNIX)
        format_path(address, text);
    else if (address->family == AF_INET || is_mapped)
        snprintf(text, PEER_TEXT_BYTES, "%s:%u",
                 inet_ntop(AF_INET, &ip.s6_addr32[is_mapped ? 3 : 0], host, sizeof(host)), ntohs(address->port));
    else if (address->family == AF_INET6)
        snprintf(text, PEER_TEXT_BYTES, "[%s]:%u", inet_ntop(AF_INET6, &ip, host, sizeof(host)), ntohs(address->port));
}
