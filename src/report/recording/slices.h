/* When the values of a recording's series came about: what the page's lanes and a trace are drawn from. */
#pragma once

#include <stdint.h>

#include "base/array.h"

#define NO_SERIES UINT32_MAX

enum slice_timing {
    TIMING_MEASURED,
    TIMING_SAMPLED, /* it lies as near as it can to the sample that stands for it */
    TIMING_UNKNOWN, /* it is spread over the time that its thread, or else its window, has left */
};

/* Slices of one thread and one profile do not overlap, unless they share one stretch. */
struct slice {
    int64_t start_ns;
    int64_t length_ns; /* 0 for an allocation, and for time that found no room */
    int64_t sample_ns; /* when its sample was taken */
    double amount;     /* time or bytes */
    float count;       /* of samples, waits or objects */
    uint32_t waker_tid;
    enum slice_timing timing;
    uint32_t owner; /* in a recording, a series */
    uint32_t count_series;
    uint32_t window;
};

typedef ARRAY_OF(struct slice) slice_list;

struct recorded_slices {
    size_t limit;          /* 0 keeps none */
    bool needs_all;        /* passing the limit is an error; otherwise the earliest windows go */
    uint32_t first_window; /* unless it needs all: no slice is earlier, and none is missing from here on */
    size_t untimed_inputs;
    slice_list all; /* window by window */
};

/* False when out of memory, or past a limit that is an error. */
bool recorded_slices_add(struct recorded_slices *slices, struct slice slice);
void recorded_slices_note_untimed(struct recorded_slices *slices, uint32_t window);

static inline bool recorded_slices_want(const struct recorded_slices *slices, uint32_t window)
{
    return slices->limit && window >= slices->first_window;
}
