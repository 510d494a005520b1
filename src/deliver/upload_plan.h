/* A batch as a list of items that requests carry in stretches. An item is one stack's values in one view of one
 * series; for a backend without series, the whole batch is the only item. The list depends only on the batch and the
 * rules, never on the size of requests, so progress through it stays valid across retries and restarts. */
#pragma once

#include "base/error.h"
#include "deliver/payload.h"

struct upload_plan;

/* `rules` may be NULL. The batch must outlive the plan. */
struct upload_plan *upload_plan_new(const struct batch *batch, const struct series_rules *rules, struct error *error);
void upload_plan_free(struct upload_plan *plan); /* accepts NULL */

uint32_t upload_plan_item_count(const struct upload_plan *plan);
/* The first item after `item` that is of another series, or the count. */
uint32_t upload_plan_next_series(const struct upload_plan *plan, uint32_t item);

/* Packs as many items from the start of `range` as one request holds, and at least one. The payload borrows from the
 * plan. */
int upload_plan_pack(struct upload_plan *plan, struct item_range range, size_t max_plain_bytes, struct payload *payload,
                     struct error *error);
