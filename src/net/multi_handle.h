/* Makes libcurl's multi handle without a descriptor that would survive exec. */
#pragma once

#include "net/curl_api.h"

/* curl_multi_wakeup may not work on it. NULL when out of memory or threads. */
CURLM *multi_handle_new(const struct curl_api *api);
