/* What a sample's slices make of its values: their part in a range, and slices of a recording's series. */
#pragma once

#include "report/reading/sample_slices.h"
#include "report/recording/recording.h"

/* One sample of a batch that has slices. */
struct timed_sample {
    const struct sample_slices *slices;
    enum profile_kind kind;
    const struct pprof_header *header;
    size_t index;
    const int64_t *values; /* of the whole window */
};

/* Gives its values within the range, and whether any is left. A gauge stays as it is. */
bool timed_values_cut(const struct timed_sample *sample, int64_t values[PROFILE_MAX_VALUES]);

/* After the values were added under this stack and context. `types` has the catalog's number for each, or NO_TYPE. */
int timed_values_record(const struct timed_sample *sample, struct recording *recording, struct series_key key,
                        const uint32_t *types, int64_t window_start_ns, struct error *error);
