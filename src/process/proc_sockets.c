#include "process/proc_sockets.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/macros.h"

#define WORD_DIGITS 8

static const char *skip_fields(const char *at, unsigned count)
{
    for (at += strspn(at, " "); count--; at += strspn(at, " "))
        at += strcspn(at, " ");
    return at;
}

/* "0100007F:1538". Each word of the address is printed as the machine reads it. */
static bool parse_address(const char *text, struct peer_address *address)
{
    size_t digits = strspn(text, "0123456789ABCDEF");
    if (text[digits] != ':' || (digits != WORD_DIGITS && digits != 4 * WORD_DIGITS))
        return false;
    *address = (struct peer_address){.family = digits == WORD_DIGITS ? AF_INET : AF_INET6,
                                     .port = htons((uint16_t)strtoul(text + digits + 1, NULL, 16))};
    for (size_t i = 0; i < digits / WORD_DIGITS; i++) {
        char part[WORD_DIGITS + 1] = "";
        memcpy(part, text + i * WORD_DIGITS, WORD_DIGITS);
        uint32_t word = (uint32_t)strtoul(part, NULL, 16);
        memcpy(address->bytes + i * sizeof(word), &word, sizeof(word));
    }
    return true;
}

bool proc_parse_socket(const char *line, bool is_unix, struct listed_socket *socket)
{
    char *end;
    *socket = (struct listed_socket){.inode = strtoull(skip_fields(line, is_unix ? 6 : 9), &end, 10)};
    if (is_unix) {
        socket->is_named = *end == ' ';
        return socket->inode;
    }
    struct peer_address own;
    if (!parse_address(skip_fields(line, 1), &own) || !parse_address(skip_fields(line, 2), &socket->peer))
        return false;
    socket->port = ntohs(own.port);
    socket->is_listening = strtoul(skip_fields(line, 3), NULL, 16) == TCP_LISTEN;
    if (!socket->peer.port)
        socket->peer.family = 0;
    return socket->inode;
}

void proc_list_sockets(uint32_t pid, const char *table, size_t most,
                       void (*visit)(void *context, const struct listed_socket *socket), void *context)
{
    char line[256];
    snprintf(line, sizeof(line), "/proc/%u/net/%s", pid, table);
    FILE *file = fopen(line, "re");
    if (!file)
        return;
    bool is_unix = strcmp(table, "unix") == 0;
    for (struct listed_socket socket; most-- && fgets(line, sizeof(line), file);) {
        if (proc_parse_socket(line, is_unix, &socket))
            visit(context, &socket);
    }
    fclose(file);
}

const char *proc_socket_table(uint32_t tid, uint32_t fd)
{
    static const char *const tables[][2] = {{"TCP", "tcp"},    {"TCPv6", "tcp6"}, {"UDP", "udp"},
                                            {"UDPv6", "udp6"}, {"UNIX", "unix"},  {"UNIX-STREAM", "unix"}};
    char path[64], protocol[32] = "";
    snprintf(path, sizeof(path), "/proc/%u/fd/%u", tid, fd);
    getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++) {
        if (strcmp(tables[i][0], protocol) == 0)
            return tables[i][1];
    }
    return NULL;
}
