/* Makes HTTP requests, several at a time, over connections that it keeps open. It follows no redirect, and obeys the
 * usual proxy variables. One thread at a time, which must have SIGPIPE blocked, as thread_start leaves it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "net/grpc.h"

#define HTTP_MAX_TRANSFERS 16
#define HTTP_TEXT_BYTES 2048

/* A part of a multipart/form-data body. */
struct http_part {
    const char *name;
    const char *file_name;
    const char *content_type;
    const void *bytes;
    size_t size;
};

/* Once one of the files has changed, the first request that starts alone closes all connections and reads them anew. */
struct http_tls {
    const char *ca_file;          /* replaces the system's authorities, or NULL */
    const char *certificate_file; /* or NULL */
    const char *key_file;         /* or NULL if the key lies with the certificate */
    bool skip_verification;
};

/* A POST of `parts` if there are any, or else of `body`. With `take_body` it is a GET. */
struct http_request {
    const char *url;
    const char *socket_path;    /* connect here instead, or NULL */
    const char *const *headers; /* each "Name: value" */
    size_t header_count;
    const struct http_part *parts;
    size_t part_count;
    const void *body;
    size_t body_size;
    bool is_grpc; /* over HTTP/2, also without TLS; the body has its frame already */
    struct http_tls tls;
    uint64_t timeout_ns; /* for all of it, from the name look-up to the reply's last byte */
    /* Gets a successful reply's body as it comes, however long it is. False ends the transfer. */
    bool (*take_body)(void *context, const char *bytes, size_t count);
    void *body_context;
};

struct http_response {
    int status;        /* 0 if there was no reply */
    bool tls_rejected; /* no reply because of a certificate, either side's */
    bool was_sent;     /* at least the request's start went out */
    bool broke_off;    /* the reply did not come to its end, even if it has a status */
    bool timed_out;
    uint64_t retry_after_ns;
    char text[HTTP_TEXT_BYTES]; /* the start of the body, or why there was no reply; not yet safe to print */
    size_t text_bytes;          /* of the body, which may be binary */
    struct grpc_status grpc;
};

struct http_client;

struct http_client *http_client_new(struct error *error);
void http_client_free(struct http_client *client); /* accepts NULL; abandons what is under way */

/* Copies the request. Returns the transfer's number, below HTTP_MAX_TRANSFERS. */
int http_client_start(struct http_client *client, const struct http_request *request, struct error *error);

/* Waits for one of the started transfers to end, and returns its number. Returns -1, having abandoned them all, once
 * `cancel_fd` is readable. */
int http_client_wait(struct http_client *client, int cancel_fd, struct http_response *response);
