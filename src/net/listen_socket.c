#include "net/listen_socket.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define HOST_BYTES 256
#define BACKLOG 64

static int split(const char *address, char host[HOST_BYTES], const char **port, struct error *error)
{
    const char *colon = strrchr(address, ':');
    *port = colon ? colon + 1 : address;
    size_t length = colon ? (size_t)(colon - address) : 0;
    bool bracketed = length > 2 && address[0] == '[' && address[length - 1] == ']';
    snprintf(host, HOST_BYTES, "%.*s", (int)(bracketed ? length - 2 : length), address + bracketed);
    size_t digits = strspn(*port, "0123456789");
    if (!digits || (*port)[digits] || length >= HOST_BYTES || strpbrk(host, bracketed ? "[]/ " : ":[]/ "))
        return error_set(error, "expected PORT, HOST:PORT or [IPV6]:PORT");
    if (digits > 5 || strtol(*port, NULL, 10) > 65535)
        return error_set(error, "the port must be at most 65535");
    if (!host[0])
        snprintf(host, HOST_BYTES, "127.0.0.1");
    return 0;
}

int listen_socket_check(const char *address, struct error *error)
{
    char host[HOST_BYTES];
    const char *port;
    return split(address, host, &port, error);
}

static int listen_on(const struct addrinfo *candidate)
{
    int fd = socket(candidate->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Lets a restart take the port while old connections linger. */
    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
                    bind(fd, candidate->ai_addr, candidate->ai_addrlen) < 0 || listen(fd, BACKLOG) < 0))
        file_close(&fd);
    return fd;
}

static struct listen_address describe(int fd, typeof(getsockname) *get_address)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof(address);
    char host[64] = "";
    char port[8] = "";
    if (get_address(fd, (struct sockaddr *)&address, &length) == 0)
        getnameinfo((struct sockaddr *)&address, length, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    struct listen_address bound = {.is_loopback = text_starts_with(host, "127.") ||
                                                  text_starts_with(host, "::ffff:127.") || strcmp(host, "::1") == 0};
    snprintf(bound.text, sizeof(bound.text), strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
    return bound;
}

bool listen_socket_is_local(int connection_fd)
{
    return describe(connection_fd, getsockname).is_loopback && describe(connection_fd, getpeername).is_loopback;
}

int listen_socket_open(const char *address, struct listen_address *bound, struct error *error)
{
    char host[HOST_BYTES];
    const char *port;
    if (split(address, host, &port, error) < 0)
        return -1;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    int code = getaddrinfo(host, port, &hints, &found);
    if (code)
        return error_set(error, "cannot find the host: %s", gai_strerror(code));
    /* IPv4 first: clients of "localhost" try both, and those of 127.0.0.1 only one. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    int fd = listen_on(chosen->ai_family == AF_INET ? chosen : found);
    if (fd < 0)
        error_set_errno(error, errno, "cannot listen there");
    else
        *bound = describe(fd, getsockname);
    freeaddrinfo(found);
    return fd;
}
