/* The functions that a summary names, in order. Running out of memory marks the catalog. */
#pragma once

#include "report/analysis/tally.h"
#include "report/recording/recording.h"

#define CLASS_BIT(class) (1U << (class))

struct ranked_function {
    uint32_t name;
    int64_t value;
    int64_t base_value; /* scaled */
    int64_t in_kernel;
    int64_t in_libraries;
    int64_t by_wait[WAIT_KIND_COUNT + 1]; /* without these two */
    int64_t throttled, paused;
};

struct ranking {
    struct hash_table functions; /* by the size of the change from the base, which without one is the value */
    struct tally callers;        /* by the names of a function and of its caller; sorted */
    int64_t total;
    int64_t base_total;
};

/* A gauge is ranked as of the last window in which it had any value. */
struct ranking ranking_make(const struct recording *recording, const struct recording *base, uint32_t type,
                            unsigned classes);
void ranking_clear(struct ranking *ranking);

static inline const struct ranked_function *ranking_at(const struct ranking *ranking, size_t index)
{
    return hash_table_at(&ranking->functions, index);
}

struct growth {
    uint32_t name;
    int64_t bytes; /* from the first window to the last in which its process had a live heap */
    uint32_t rises;
    uint32_t steps;
};

typedef ARRAY_OF(struct growth) growth_list;

/* The functions whose live heap grew, the most first. */
growth_list ranking_heap_growth(const struct recording *recording);
