/* What a tracing SDK does to publish OpenTelemetry's process and thread context. */
#pragma once

#include <stdint.h>

void publish_process(const char *service_name);
/* Request 0 is none. Its trace id is its number, and its span id one more. */
void enter_request(uint64_t number, const char *route);
