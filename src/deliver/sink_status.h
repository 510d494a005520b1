/* What one sink has done, by the names that the status reply and the metrics use. */
#pragma once

#include <stdint.h>

/* How a batch can leave a sink's queue other than by arriving. */
#define SINK_LOSSES(X)                                      \
    X(evicted) /* the queue or the spool was full */        \
    X(refused) /* the server refused some of it for good */ \
    X(expired) /* older than the server takes */            \
    X(corrupt) /* its spool file was damaged */

#define SINK_LOSS_FIELD(name) uint64_t name;

struct sink_status {
    char name[128]; /* free of secrets */
    uint64_t delivered;
    uint64_t dropped; /* the sum of the losses */
    SINK_LOSSES(SINK_LOSS_FIELD)
    uint64_t dropped_cpu_samples; /* in those batches, if this run recorded them */
    uint64_t failed_attempts;
    uint64_t queued;   /* in memory or in the spool, the batch in flight included */
    uint64_t spooled;  /* those of them that are in the spool */
    uint64_t deferred; /* those of them that fail while the server takes others */
    uint64_t memory_bytes;
    uint64_t spool_bytes;
    uint64_t spool_write_failures;
    uint64_t last_delivery_ns; /* since 1970, or 0 */
    char last_error[512];
};
