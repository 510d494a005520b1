/* What Pyroscope's two routes have in common. */
#pragma once

#include "deliver/backend.h"

extern const struct label_rule pyroscope_labels[];

/* The size is half of the default burst of the server's rate limit, and the count its limit on samples. */
#define PYROSCOPE_RULES(view_table)                                                                                   \
    {                                                                                                                 \
        .views = (view_table), .view_count = ARRAY_LENGTH(view_table), .labels = pyroscope_labels,                    \
        .plain_labels = true, .packing = PACKING_ONE_PROFILE, .max_request_bytes = MIB, .max_request_samples = 16000, \
        .needs_distinct_times = true                                                                                  \
    }

enum verdict pyroscope_judge(const struct http_response *response, enum verdict by_status);
