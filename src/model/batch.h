/* A finished window, exactly as it lies in its folder. Immutable once shared; its references are thread-safe. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "model/profile_kind.h"

#define BATCH_FORMAT_VERSION 1
/* Not "*.pb.gz", which scripts give to pprof. */
#define BATCH_TIMES_NAME "times.gz"

struct blob {
    uint8_t *bytes; /* from malloc */
    size_t size;
};

struct batch {
    atomic_uint references;
    uint64_t seq;
    uint64_t start_ns; /* since 1970 */
    uint64_t end_ns;
    uint64_t cpu_samples;                /* 0 in a batch that was read from a file */
    struct blob manifest;                /* batch.json */
    struct blob profiles[PROFILE_COUNT]; /* gzipped pprof; no bytes for a profile that the batch lacks */
    struct blob times;                   /* see pprof/times.h; no bytes in a batch of an earlier release */
};

/* Empty, with one reference. The batch frees the blobs that its maker gives it. */
struct batch *batch_new(void);
struct batch *batch_hold(struct batch *batch);
void batch_release(struct batch *batch); /* accepts NULL */

size_t batch_bytes(const struct batch *batch);
