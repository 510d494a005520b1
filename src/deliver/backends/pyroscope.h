/* What Pyroscope's two routes have in common. */
#pragma once

#include "deliver/server_reply.h"

extern const struct series_rules pyroscope_rules;

void pyroscope_judge(const struct http_response *response, struct server_reply *reply);
