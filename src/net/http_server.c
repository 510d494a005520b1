#include "net/http_server.h"

#include <microhttpd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "net/late_library.h"

#define MAX_CLIENTS 32U
#define MAX_CLIENTS_PER_ADDRESS 24U
#define MAX_REQUEST_BYTES ((size_t)16 * KIB)
#define SILENCE_TIMEOUT_S 10U

#define MHD_FUNCTIONS(X)               \
    X(MHD_add_response_header)         \
    X(MHD_create_response_from_buffer) \
    X(MHD_destroy_response)            \
    X(MHD_get_connection_info)         \
    X(MHD_lookup_connection_value)     \
    X(MHD_queue_response)              \
    X(MHD_start_daemon)                \
    X(MHD_stop_daemon)

struct http_server {
    struct {
        MHD_FUNCTIONS(LATE_FUNCTION_MEMBER)
    } api;
    http_handler *handler;
    void *context;
    struct listen_address address;
    int fd; /* until the daemon takes it */
    struct MHD_Daemon *daemon;
};

struct own_exchange {
    struct http_exchange exchange;
    struct http_server *server;
    struct MHD_Connection *connection;
};

const char *http_exchange_argument(struct http_exchange *exchange, const char *name)
{
    struct own_exchange *own = CONTAINER_OF(exchange, struct own_exchange, exchange);
    return own->server->api.MHD_lookup_connection_value(own->connection, MHD_GET_ARGUMENT_KIND, name);
}

static bool has_body(struct own_exchange *own)
{
    const char *length =
        own->server->api.MHD_lookup_connection_value(own->connection, MHD_HEADER_KIND, "Content-Length");
    return (length && strcmp(length, "0") != 0) ||
           own->server->api.MHD_lookup_connection_value(own->connection, MHD_HEADER_KIND, "Transfer-Encoding");
}

static bool only_reads(const char *method)
{
    return strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
}

static void fill_answer(struct own_exchange *own, const char *method)
{
    struct http_exchange *exchange = &own->exchange;
    if (!only_reads(method)) {
        exchange->status = MHD_HTTP_METHOD_NOT_ALLOWED;
        exchange->header = (struct http_header){"Allow", "GET, HEAD"};
        fputs("only GET and HEAD are served\n", exchange->body);
    } else if (has_body(own)) {
        exchange->status = 413;
        fputs("a request must have no body\n", exchange->body);
    } else {
        own->server->handler(own->server->context, exchange);
    }
}

/* Takes the bytes. */
static enum MHD_Result send_answer(struct own_exchange *own, char *bytes, size_t size)
{
    struct http_server *server = own->server;
    const struct http_exchange *exchange = &own->exchange;
    struct MHD_Response *response = server->api.MHD_create_response_from_buffer(size, bytes, MHD_RESPMEM_MUST_FREE);
    if (!response) {
        free(bytes);
        return MHD_NO;
    }
    const struct http_header headers[] = {{"Content-Type", exchange->content_type},
                                          {"X-Content-Type-Options", "nosniff"},
                                          {"Cache-Control", "no-store"},
                                          exchange->header};
    for (size_t i = 0; i < ARRAY_LENGTH(headers) && headers[i].name; i++)
        server->api.MHD_add_response_header(response, headers[i].name, headers[i].value);
    enum MHD_Result result = server->api.MHD_queue_response(own->connection, exchange->status, response);
    server->api.MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version UNUSED, const char *upload UNUSED,
                                  size_t *upload_size UNUSED, void **state)
{
    struct own_exchange own = {.server = context, .connection = connection};
    /* An answer to the first call closes the connection, which suits only a refusal. */
    if (!*state && only_reads(method) && !has_body(&own)) {
        *state = context;
        return MHD_YES;
    }
    char *bytes = NULL;
    size_t size = 0;
    own.exchange = (struct http_exchange){
        .path = path,
        .host = own.server->api.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host"),
        .authorization = own.server->api.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization"),
        .socket_fd = own.server->api.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        .status = MHD_HTTP_OK,
        .content_type = "text/plain; charset=utf-8",
        .body = open_memstream(&bytes, &size),
    };
    if (!own.exchange.body)
        return MHD_NO;
    fill_answer(&own, method);
    bool failed = ferror(own.exchange.body);
    if (fclose(own.exchange.body) == 0 && !failed)
        return send_answer(&own, bytes, size);
    free(bytes);
    return MHD_NO;
}

struct http_server *http_server_new(const char *address, http_handler *handler, void *context, struct error *error)
{
    static const char *const files[] = {"libmicrohttpd.so.12", NULL};
    static const char *const functions[] = {MHD_FUNCTIONS(LATE_FUNCTION_NAME) NULL};
    struct http_server *server = malloc(sizeof(*server));
    if (!server) {
        error_no_memory(error);
        return NULL;
    }
    *server = (struct http_server){.handler = handler, .context = context};
    if (late_library_load(files, functions, &server->api, error) < 0)
        error_prefix(error, "serving needs libmicrohttpd (the package libmicrohttpd12)");
    else if ((server->fd = listen_socket_open(address, &server->address, error)) >= 0)
        return server;
    free(server);
    return NULL;
}

int http_server_start(struct http_server *server, struct error *error)
{
    /* Its threads inherit this mask, so that a host's handlers never run on them. */
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    server->daemon = server->api.MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_POLL | MHD_USE_ITC, 0, NULL, NULL,
        on_request, server, MHD_OPTION_LISTEN_SOCKET, server->fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CLIENTS,
        MHD_OPTION_PER_IP_CONNECTION_LIMIT, MAX_CLIENTS_PER_ADDRESS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        MAX_REQUEST_BYTES, MHD_OPTION_CONNECTION_TIMEOUT, SILENCE_TIMEOUT_S, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    /* A failed start may have closed the socket or not; losing it is safer than closing another's descriptor. */
    server->fd = -1;
    return server->daemon ? 0 : error_set(error, "cannot start serving at %s", server->address.text);
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    if (server->daemon)
        server->api.MHD_stop_daemon(server->daemon);
    file_close(&server->fd);
    free(server);
}

struct listen_address http_server_address(const struct http_server *server)
{
    return server->address;
}
