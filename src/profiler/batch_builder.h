/* Turns a closed window into a batch: names its frames, sorts its waits, and encodes it. One thread at a time. */
#pragma once

#include "base/error.h"
#include "model/batch.h"
#include "model/counters.h"
#include "model/process_identity.h"
#include "model/window.h"

struct batch_settings {
    const char *engine_name;
    const char *service_name; /* replaces each process's own, or NULL */
    const struct label *labels;
    size_t label_count;
    const char *const *lock_frames; /* globs, beyond the built-in table */
    size_t lock_frame_count;
    uint64_t alloc_interval_bytes;
};

/* `counters` are the profiler's shared ones. The window stays the caller's. */
struct batch *batch_build(const struct closed_window *closed, const struct batch_settings *settings,
                          const struct profiler_counters *counters, struct error *error);
