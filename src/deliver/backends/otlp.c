/* OTLP profiles over HTTP and over gRPC, which carry the same message. */
#include <string.h>

#include "deliver/backend.h"
#include "deliver/otlp/plan.h"
#include "deliver/otlp/reply.h"
#include "deliver/otlp/variables.h"
#include "pprof/gzip.h"

/* A quarter of what a gRPC server takes by default, and half of the default burst of Pyroscope's rate limit. */
#define MAX_REQUEST_BYTES MIB

static int post_message(const struct payload *payload, bool is_grpc, const char *const *headers,
                        struct transport *transport, struct error *error)
{
    size_t head_bytes = is_grpc ? GRPC_FRAME_HEAD_BYTES : 0;
    struct blob gzipped = {0};
    if (transport->compresses && gzip_pack(payload->message.bytes, payload->message.size, &gzipped, error) < 0)
        return -1;
    struct blob message = transport->compresses ? gzipped : payload->message;
    uint8_t *body = malloc(head_bytes + message.size);
    if (body)
        memcpy(body + head_bytes, message.bytes, message.size);
    if (body && is_grpc)
        grpc_write_frame_head(body, message.size, transport->compresses);
    free(gzipped.bytes);
    struct post post = {.headers = headers, .body = body, .body_size = head_bytes + message.size, .is_grpc = is_grpc};
    int result = body ? transport->send(transport, &post, error) : error_no_memory(error);
    free(body);
    return result;
}

static int post_over_http(const struct payload *payload, struct transport *transport, struct error *error)
{
    const char *const headers[] = {"Content-Type: application/x-protobuf",
                                   transport->compresses ? "Content-Encoding: gzip" : NULL, NULL};
    return post_message(payload, false, headers, transport, error);
}

static int post_over_grpc(const struct payload *payload, struct transport *transport, struct error *error)
{
    const char *const headers[] = {"Content-Type: application/grpc", "TE: trailers", "grpc-accept-encoding: gzip",
                                   transport->compresses ? "grpc-encoding: gzip" : NULL, NULL};
    return post_message(payload, true, headers, transport, error);
}

const struct backend otlp_backend = {
    .name = "otlp",
    .route = OTLP_HTTP_ROUTE,
    .is_otlp = true,
    .new_plan = otlp_plan_new,
    .max_request_bytes = MAX_REQUEST_BYTES,
    .post = post_over_http,
    .judge = otlp_reply_judge_http,
};

const struct backend otlp_grpc_backend = {
    .name = "otlp-grpc",
    .route = OTLP_GRPC_ROUTE,
    .is_otlp = true,
    .new_plan = otlp_plan_new,
    .max_request_bytes = MAX_REQUEST_BYTES,
    .post = post_over_grpc,
    .judge = otlp_reply_judge_grpc,
};
