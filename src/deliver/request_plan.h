/* A batch as a list of items that requests carry in stretches. The list depends only on the batch and the backend,
 * never on the size of requests, so progress through it stays valid across retries and restarts. */
#pragma once

#include "base/error.h"
#include "deliver/payload.h"

struct request_plan {
    uint32_t item_count;
    /* The first item after `item` that is of another series, or the count. */
    uint32_t (*next_series)(const struct request_plan *plan, uint32_t item);
    /* Packs as many items from the start of `range` as one request holds, and at least one. The payload borrows from
     * the plan. */
    int (*pack)(struct request_plan *plan, struct item_range range, size_t max_plain_bytes, struct payload *payload,
                struct error *error);
    void (*free)(struct request_plan *plan);
};
