/* Turns a closed window into a batch: symbolizes its frames, classifies its waits, and encodes it. One thread at a
 * time. */
#pragma once

#include "base/error.h"
#include "batch/batch_settings.h"
#include "model/batch.h"
#include "model/counters.h"
#include "model/window.h"

/* `counters` are the profiler's shared ones. The window stays the caller's. */
struct batch *batch_build(const struct closed_window *closed, const struct batch_settings *common_settings,
                          const struct profiler_counters *counters, struct error *error);
