/* The perf engine's streams of waits. */
#pragma once

#include "engine/perf/thread_watcher.h"

struct stream *wait_stream_new(const struct sampler_context *context, struct thread_table *table,
                               struct thread_watcher *watcher, enum profile_kind kind, struct error *error);
