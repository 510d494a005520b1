/* Adds up profiles of one kind, keeping one sample for each stack and set of labels. Not thread-safe. */
#pragma once

#include "base/error.h"
#include "model/batch.h"

struct profile_sum;

/* `types` and `period_type` replace the kind's own names unless they are NULL, and must outlive the sum. */
struct profile_sum *profile_sum_new(enum profile_kind kind, const struct value_type *types,
                                    const struct value_type *period_type);
void profile_sum_free(struct profile_sum *sum); /* accepts NULL */

/* Adds the batch's profile, if it has one. The live heap is a state, so the batch's replaces the sum's. */
int profile_sum_add(struct profile_sum *sum, const struct batch *batch, struct error *error);

/* Takes away the start of a window that is added afterwards, whole or as a later snapshot. */
int profile_sum_subtract(struct profile_sum *sum, const struct batch *snapshot, struct error *error);

/* Roughly. */
size_t profile_sum_bytes(const struct profile_sum *sum);

/* The caller frees the bytes. */
int profile_sum_encode(const struct profile_sum *sum, uint64_t start_ns, uint64_t duration_ns, struct blob *gzipped,
                       struct error *error);
