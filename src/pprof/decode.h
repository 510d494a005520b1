/* Reads a pprof profile from any source. */
#pragma once

#include "base/error.h"
#include "pprof/pprof.h"

#define PPROF_MAX_SAMPLE_TYPES 64

/* Takes gzipped or plain bytes, within the limits of size_limits.h. Every index and id of the result resolves, and its
 * text is clean. Comments, columns, frame filters and the units of labels are not kept. NULL on failure. */
struct pprof *pprof_decode(const void *bytes, size_t size, struct error *error);

/* Finds the time and duration in plain bytes without decoding the rest; both are 0 if they cannot be found. */
void pprof_peek_time(const void *bytes, size_t size, int64_t *time_ns, int64_t *duration_ns);
