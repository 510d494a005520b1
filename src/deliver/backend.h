/* What one kind of server wants. A new backend is one file in backends/ and one row in backend.c. */
#pragma once

#include <jansson.h>

#include "deliver/destination.h"
#include "deliver/request_plan.h"
#include "net/http_client.h"

/* The part of a request that depends on the backend. The uploader adds the address and the credentials. */
struct post {
    const char *query;          /* escaped, or NULL */
    const char *const *headers; /* ends in NULL; may be NULL */
    const struct http_part *parts;
    size_t part_count;
    const void *body;
    size_t body_size;
    bool is_grpc;
};

struct transport {
    /* Copies the post. Returns a number that is not negative. */
    int (*send)(struct transport *transport, const struct post *post, struct error *error);
    bool compresses; /* for a backend that has the choice */
};

struct server_reply;

struct backend {
    const char *name;
    const char *route;         /* added to a URL that ends in a slash or has no path; NULL takes the URL as it is */
    const char *api_key_route; /* the route when there is an API key; NULL if the backend takes none */
    const struct series_rules *series; /* NULL sends each batch as it is, in one request */
    bool is_otlp;                      /* it obeys OTEL_EXPORTER_OTLP_*, which can also give its address */
    /* These two are for a backend that takes no pprof, in place of `series`. The batch must outlive the plan. */
    struct request_plan *(*new_plan)(const struct batch *batch, struct error *error);
    size_t max_request_bytes;
    /* Calls transport->send once, and returns what that did. */
    int (*post)(const struct payload *payload, struct transport *transport, struct error *error);
    /* Corrects what the status alone suggests. May be NULL. */
    void (*judge)(const struct http_response *response, struct server_reply *reply);
};

extern const struct backend *const backends[]; /* the default first; ends in NULL */

const struct backend *backend_find(const char *name, size_t length);

/* Times as 2026-01-31T23:59:59.000000000Z. */
#define BACKEND_TIME_BYTES 32
const char *backend_format_time(uint64_t wall_ns, char text[BACKEND_TIME_BYTES]);

/* Takes the value, which may be NULL, and returns its text for `free`; NULL when out of memory. */
char *backend_json_text(json_t *value);

/* The batch must outlive the plan. */
struct request_plan *backend_new_plan(const struct backend *backend, const struct batch *batch, struct error *error);
