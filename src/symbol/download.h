/* Fetches one URL into a temporary file. The calling thread must have SIGPIPE blocked, as thread_start leaves it. */
#pragma once

#include <stdint.h>

#include "net/curl_api.h"

/* Gives the descriptor of a file without a name in $TMPDIR or /var/tmp, or -1: with the code ENOENT if the server has
 * no such file, and ECANCELED once `cancel_fd` is readable. */
int download(const struct curl_api *curl, const char *url, uint64_t max_bytes, int cancel_fd, struct error *error);
