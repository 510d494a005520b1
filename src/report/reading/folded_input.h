/* Reads folded stacks: on each line, frames from the root joined by ";", then a count. */
#pragma once

#include "base/error.h"
#include "pprof/pprof.h"

/* Whether the bytes are text rather than protobuf. */
bool folded_is_text(const void *bytes, size_t size);

/* The profile has the one sample type "samples". NULL on failure. */
struct pprof *folded_parse(const void *bytes, size_t size, struct error *error);
