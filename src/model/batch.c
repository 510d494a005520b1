#include "model/batch.h"

#include <stdlib.h>

struct batch *batch_new(void)
{
    struct batch *batch = calloc(1, sizeof(*batch));
    if (batch)
        atomic_init(&batch->references, 1);
    return batch;
}

struct batch *batch_hold(struct batch *batch)
{
    atomic_fetch_add_explicit(&batch->references, 1, memory_order_relaxed);
    return batch;
}

void batch_release(struct batch *batch)
{
    if (!batch || atomic_fetch_sub_explicit(&batch->references, 1, memory_order_acq_rel) != 1)
        return;
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        free(batch->profiles[kind].bytes);
    free(batch->manifest.bytes);
    free(batch->times.bytes);
    free(batch);
}

size_t batch_bytes(const struct batch *batch)
{
    size_t bytes = sizeof(*batch) + batch->manifest.size + batch->times.size;
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        bytes += batch->profiles[kind].size;
    return bytes;
}
