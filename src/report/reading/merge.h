/* Merges samples into one pprof profile. Unlike a recording it keeps addresses, inlining, build ids and all labels,
 * but for the ids of threads that the recording has folded. */
#pragma once

#include "base/error.h"
#include "model/batch.h"
#include "pprof/pprof.h"
#include "report/recording/recording.h"

struct merge;

struct merge *merge_new(void);
void merge_free(struct merge *merge); /* accepts NULL */

/* Names the profile that the next samples come from. */
int merge_open_profile(struct merge *merge, const struct pprof *profile, struct error *error);
/* `thread` is the catalog's. `types` has the catalog's number for each value, or NO_TYPE to leave it out. */
int merge_add(struct merge *merge, const struct recording *recording, const struct pprof_sample *sample,
              uint32_t thread, const uint32_t *types, struct error *error);

/* The result has every sample type of the recording. A base's samples are scaled, negated and labelled the way that
 * pprof's -diff_base does it. `base` may be NULL. */
int merge_encode(const struct merge *merge, const struct recording *recording, const struct recording *base,
                 struct blob *gzipped, struct error *error);
