/* What a server's answer means. */
#pragma once

#include "deliver/access.h"

enum verdict server_reply_judge(const struct backend *backend, const struct http_response *response);

/* The status and the server's own words, on one line and without secrets. */
void server_reply_describe(const struct http_response *response, const struct access *access,
                           struct error *description);
