/* Where a sample of a pprof profile came from, so that it can be given its times. */
#pragma once

#include "base/array.h"
#include "model/sample_set.h"

/* The stretch of a row's events that a sample's values are for. */
enum event_span {
    SPAN_WHOLE,
    SPAN_BLOCKED, /* under WAIT_CPU, by a quota */
    SPAN_RUNNABLE,
};

struct sample_source {
    const struct sample_set *set;
    struct sample_key row;
    enum event_span span;
    uint32_t waker_part; /* as in struct past_wait */
    bool may_borrow;     /* without events of its own, its stack is a loan */
    double value;        /* time or bytes */
};

/* One for each sample of a profile, in its order. */
typedef ARRAY_OF(struct sample_source) sample_source_list;
