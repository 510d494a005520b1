/* What Pyroscope's two routes have in common. */
#pragma once

#include "deliver/backend.h"

extern const struct series_rules pyroscope_rules;

enum verdict pyroscope_judge(const struct http_response *response, enum verdict by_status);
