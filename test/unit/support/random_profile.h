/* Profiles of the four kinds with random stacks, labels and values, and the totals that must survive any handling. */
#pragma once

#include "model/batch.h"
#include "pprof/pprof.h"

/* Stacks and labels repeat often, so that there is something to merge. */
struct pprof *random_profile(enum profile_kind kind, size_t sample_count, unsigned *seed);
/* All four, with a manifest. */
struct batch *random_batch(size_t sample_count, unsigned *seed);

/* Of one sample type. It wraps around. */
uint64_t profile_total(const struct pprof *profile, size_t type);
/* The same with each value multiplied by a hash of its stack's names and lines, so that a value cannot move. */
uint64_t profile_total_by_stack(const struct pprof *profile, size_t type);
