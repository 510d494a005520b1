/* What a server's answer means. */
#pragma once

#include "deliver/access.h"

struct server_reply {
    enum verdict verdict;
    uint64_t retry_after_ns;
    bool has_warning;            /* for VERDICT_ACCEPTED: the words are worth logging */
    char status[80];             /* as "HTTP 400"; empty if there was no reply */
    char words[HTTP_TEXT_BYTES]; /* the server's own, or why there was no reply; not yet safe to print */
    const char *hint;            /* or NULL */
};

void server_reply_read(struct server_reply *reply, const struct backend *backend, const struct http_response *response);

/* On one line and without secrets. */
void server_reply_describe(const struct server_reply *reply, const struct access *access, struct error *description);
