#include "net/grpc.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "net/base64.h"
#include "net/url.h"

void grpc_write_frame_head(uint8_t head[GRPC_FRAME_HEAD_BYTES], size_t message_bytes, bool is_compressed)
{
    head[0] = is_compressed;
    memcpy(head + 1, &(uint32_t){htobe32((uint32_t)message_bytes)}, sizeof(uint32_t));
}

static void take_code(struct grpc_status *status, char *value)
{
    char *end;
    unsigned long code = strtoul(value, &end, 10);
    status->is_known = true;
    status->code = end > value && !*end && code < GRPC_CODE_COUNT ? (enum grpc_code)code : GRPC_UNKNOWN;
}

static void take_message(struct grpc_status *status, char *value)
{
    url_unescape(value);
    snprintf(status->message, sizeof(status->message), "%s", value);
}

static void take_details(struct grpc_status *status, char *value)
{
    size_t size = base64_decode(value);
    status->details_bytes = MIN(size, sizeof(status->details));
    memcpy(status->details, value, status->details_bytes);
}

void grpc_status_take_header(struct grpc_status *status, const char *line, size_t length)
{
    static const struct {
        const char *start;
        void (*take)(struct grpc_status *status, char *value);
    } headers[] = {
        {"grpc-status:", take_code},
        {"grpc-message:", take_message},
        {"grpc-status-details-bin:", take_details},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(headers); i++) {
        size_t start_bytes = strlen(headers[i].start);
        if (length < start_bytes || strncasecmp(line, headers[i].start, start_bytes) != 0)
            continue;
        char *value = strndup(line + start_bytes, length - start_bytes);
        if (value) {
            value[strcspn(value, "\r\n")] = '\0';
            headers[i].take(status, value + strspn(value, " \t"));
        }
        free(value);
    }
}

const char *grpc_code_name(enum grpc_code code)
{
    static const char *const names[GRPC_CODE_COUNT] = {
        "OK",        "CANCELLED",       "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
        "NOT_FOUND", "ALREADY_EXISTS",  "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
        "ABORTED",   "OUT_OF_RANGE",    "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
        "DATA_LOSS", "UNAUTHENTICATED",
    };
    return names[code];
}
