/* Gives the samples of one batch their slices of time, within a range. Times here count from the window's start. */
#pragma once

#include "pprof/pprof.h"
#include "pprof/times.h"
#include "report/recording/slices.h"

/* Slices that one or more samples divide among themselves. */
struct slice_run {
    size_t first;
    size_t length;
    double amount; /* of the whole window */
    double count;
    double kept_amount; /* of the range */
    double kept_count;
    bool is_spread; /* time without events, at even steps */
};

/* A sample has a part that its events place, and one of which no time is known. */
struct sample_runs {
    uint32_t timed;
    uint32_t untimed;
    double timed_share;
    double amount;
};

/* All zeros is empty. */
struct sample_slices {
    int64_t window_ns;
    int64_t from_ns;
    int64_t to_ns;
    slice_list slices; /* run by run; a slice's owner is its run */
    ARRAY_OF(struct slice_run) runs;
    struct sample_runs *samples[PROFILE_COUNT];
};

/* The window and the range are set. A profile may be NULL. */
int sample_slices_make(struct sample_slices *slices, const struct pprof *const profiles[PROFILE_COUNT],
                       const struct times *times, struct error *error);
void sample_slices_clear(struct sample_slices *slices);

static inline bool sample_slices_are_cut(const struct sample_slices *slices)
{
    return slices->to_ns - slices->from_ns < slices->window_ns;
}

/* The timing of the part without events. It is known after all if nothing else can have filled that time. */
enum slice_timing sample_slices_untimed_timing(const struct sample_slices *slices, const struct sample_runs *sample);

enum value_role {
    VALUE_AMOUNT,
    VALUE_COUNT, /* of the amount that follows it */
    VALUE_GAUGE,
};

enum value_role value_role_of(const struct value_type *type);
