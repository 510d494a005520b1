/* Answers GET and HEAD requests, each connection on a thread of its own. It limits the number of clients, the size
 * of a request and the time that a client may stay silent, and takes no request with a body. */
#pragma once

#include <stdio.h>

#include "net/listen_socket.h"

struct http_header {
    const char *name;
    const char *value;
};

struct http_exchange {
    const char *path;          /* decoded, without the query */
    const char *host;          /* the Host header, or NULL */
    const char *authorization; /* that header, or NULL */
    int socket_fd;             /* only to learn its addresses, and to notice that the client has gone */

    /* The handler's to set. They start as 200, plain text, none and empty. */
    unsigned status;
    const char *content_type;
    struct http_header header;
    FILE *body;
};

/* NULL if the query lacks it. */
const char *http_exchange_argument(struct http_exchange *exchange, const char *name);

/* May block, but http_server_free waits for it. */
typedef void http_handler(void *context, struct http_exchange *exchange);

struct http_server;

/* Takes the address; clients wait until http_server_start. */
struct http_server *http_server_new(const char *address, http_handler *handler, void *context, struct error *error);
int http_server_start(struct http_server *server, struct error *error);
void http_server_free(struct http_server *server); /* accepts NULL */

struct listen_address http_server_address(const struct http_server *server);
