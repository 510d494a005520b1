/* Adds up profiles of one kind, keeping one sample for each stack and set of labels. Not thread-safe. */
#pragma once

#include "base/error.h"
#include "model/batch.h"

struct profile_sum;

/* Some of a profile's sample types. */
struct profile_part {
    unsigned first_value;
    unsigned value_count;
    const struct value_type *types; /* other names for them, the first also for the period; or NULL. Static. */
};

/* `part` is NULL for all of the profile. */
struct profile_sum *profile_sum_new(enum profile_kind kind, const struct profile_part *part);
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
