/* Carries samples from one profile into another, with only the locations and strings that they use. */
#pragma once

#include "pprof/pprof.h"

struct pprof_copier;

/* Both profiles must outlive the copier, and `from` must not grow meanwhile. NULL when out of memory. */
struct pprof_copier *pprof_copier_new(struct pprof *to, const struct pprof *from);
void pprof_copier_free(struct pprof_copier *copier); /* accepts NULL */

/* The sample's ids and labels are those of `from`, and it has one value for each sample type of `to`. To drop labels
 * or to choose values, point a sample from pprof_sample_at to arrays of your own. */
void pprof_copy_sample(struct pprof_copier *copier, const struct pprof_sample *sample);

/* Each returns the index or id in `to`. */
uint32_t pprof_copy_string(struct pprof_copier *copier, uint32_t index);
uint32_t pprof_copy_mapping(struct pprof_copier *copier, uint32_t id);
uint32_t pprof_copy_location(struct pprof_copier *copier, uint32_t id);
