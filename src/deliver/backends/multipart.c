/* The batch as it lies on disk, in one POST. */
#include <string.h>

#include "deliver/backend.h"

static int post_batch(const struct payload *payload, struct transport *transport, struct error *error)
{
    const struct batch *batch = payload->batch;
    struct http_part parts[1 + PROFILE_COUNT];
    size_t count = 1;
    json_t *attachments = json_array();
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        const char *name = profile_formats[kind].file_name;
        const struct blob *profile = &batch->profiles[kind];
        if (!profile->size)
            continue;
        parts[count++] = (struct http_part){name, name, "application/octet-stream", profile->bytes, profile->size};
        json_array_append_new(attachments, json_string(name));
    }
    bool complete = json_array_size(attachments) == count - 1;
    char start[BACKEND_TIME_BYTES];
    char end[BACKEND_TIME_BYTES];
    char *event = backend_json_text(json_pack("{sssssosI}", "start", backend_format_time(batch->start_ns, start), "end",
                                              backend_format_time(batch->end_ns, end), "attachments", attachments,
                                              "seq", (json_int_t)batch->seq));
    parts[0] = (struct http_part){"event", "event.json", "application/json", event, event ? strlen(event) : 0};
    int result = event && complete
                     ? transport->send(transport, &(struct post){.parts = parts, .part_count = count}, error)
                     : error_no_memory(error);
    free(event);
    return result;
}

const struct backend multipart_backend = {.name = "multipart", .post = post_batch};
