/* What Pyroscope's two routes have in common. */
#pragma once

#include "deliver/backend.h"

/* Half of the default burst of its rate limit, and its limit on samples. */
#define PYROSCOPE_REQUEST_BYTES MIB
#define PYROSCOPE_REQUEST_SAMPLES 16000

extern const struct label_rule pyroscope_labels[];

enum verdict pyroscope_judge(const struct http_response *response, enum verdict by_status);
