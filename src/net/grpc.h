/* What a unary gRPC call adds to an HTTP/2 POST: a frame around each message, and a status among the trailers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GRPC_FRAME_HEAD_BYTES 5

enum grpc_code {
    GRPC_OK,
    GRPC_CANCELLED,
    GRPC_UNKNOWN,
    GRPC_INVALID_ARGUMENT,
    GRPC_DEADLINE_EXCEEDED,
    GRPC_NOT_FOUND,
    GRPC_ALREADY_EXISTS,
    GRPC_PERMISSION_DENIED,
    GRPC_RESOURCE_EXHAUSTED,
    GRPC_FAILED_PRECONDITION,
    GRPC_ABORTED,
    GRPC_OUT_OF_RANGE,
    GRPC_UNIMPLEMENTED,
    GRPC_INTERNAL,
    GRPC_UNAVAILABLE,
    GRPC_DATA_LOSS,
    GRPC_UNAUTHENTICATED,
    GRPC_CODE_COUNT,
};

/* All zeros is none. */
struct grpc_status {
    bool is_known;
    enum grpc_code code;
    char message[1024];    /* not yet safe to print */
    uint8_t details[6144]; /* a google.rpc.Status; as much as fits the usual limit on trailers */
    size_t details_bytes;
};

void grpc_write_frame_head(uint8_t head[GRPC_FRAME_HEAD_BYTES], size_t message_bytes, bool is_compressed);

/* Takes each "name: value" of a reply's headers and trailers. The line need not be terminated. */
void grpc_status_take_header(struct grpc_status *status, const char *line, size_t length);

const char *grpc_code_name(enum grpc_code code);
