/* How much each process's memory grew, and how much of that the profile or the Java heap accounts for. */
#pragma once

#include "report/recording/recording.h"

/* One quantity between its first and its last reading. */
struct memory_trend {
    int64_t last_bytes; /* MEMORY_UNKNOWN if it was never measured */
    int64_t growth_bytes;
    int64_t span_ns; /* 0 with a single reading */
    uint32_t steps;  /* from one point to the next */
    uint32_t rises;
    uint32_t falls;
};

struct memory_growth {
    const struct memory_history *history;
    struct memory_trend private; /* anonymous and swapped */
    struct memory_trend inuse;   /* the profile's inuse_space */
    struct memory_trend java;    /* the heap after collections */
    /* How much `private` grew over the span of `inuse`, which begins at the first window's end. */
    int64_t comparable_growth_bytes;
};

typedef ARRAY_OF(struct memory_growth) memory_growth_list;

struct memory_growth memory_growth_of(const struct memory_history *history);
/* Those that grew most come first, and then the largest. Running out of memory marks the catalog. */
memory_growth_list memory_growth_make(const struct recording *recording, size_t max_count);

/* Whether it is more than allocators' and collectors' slack. */
bool memory_trend_is_notable(const struct memory_trend *trend);
/* The share of the growth that is live blocks with stacks, from 0 to 1; negative if that cannot be told. */
double memory_growth_explained(const struct memory_growth *growth);
