/* The part of an engine that talks to the kernel. bpf/ and perf/ each implement sampler_ops.h. The
 * allocation sampler, which runs inside targets, is another thing: see shim/sampler.c. */
#pragma once

#include "engine/config.h"
#include "engine/sampler_ops.h"
#include "tracker/tracker.h"
#include "unwind/rule_cache.h"

/* What the engine lends to its sampler and streams. */
struct sampler_context {
    struct engine_config config;
    struct tracker *tracker; /* there before any stream is opened */
    struct rule_cache *rules;
};

static inline struct read_progress *sampler_progress(const struct sampler_context *context)
{
    return process_table_progress(tracker_processes(context->tracker));
}
