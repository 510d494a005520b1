/* The perf engine's streams of CPU and allocation samples. */
#pragma once

#include "engine/perf/thread_table.h"

struct sample_source {
    const struct sampler_context *context;
    struct thread_table *table;
    struct cpu_rings *rings;
    _Atomic uint64_t period; /* nanoseconds of CPU time, or page faults */
    bool misses_kernel;
    /* When many processes had exited whose page faults were counted by events of their own; 0 until then. */
    _Atomic uint64_t many_exits_ns;
};

/* The source outlives the stream. */
struct stream *sample_stream_new(const struct sample_source *source, enum profile_kind kind, struct error *error);
