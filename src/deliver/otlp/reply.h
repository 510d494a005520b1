/* A receiver's answers, as the OTLP specification reads them. Each is a backend's `judge`. */
#pragma once

#include "deliver/server_reply.h"

void otlp_reply_judge_http(const struct http_response *response, struct server_reply *reply);
void otlp_reply_judge_grpc(const struct http_response *response, struct server_reply *reply);
