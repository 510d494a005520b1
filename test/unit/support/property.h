/* Runs a check on many seeds, and says which one failed. TEST_SEED=N runs that one alone. */
#pragma once

#include "support/test.h"

struct property {
    void (*check)(unsigned seed);
    unsigned seed_count;
    unsigned running_seed; /* 0 once all have passed */
};

void property_run(void **state);
int property_report(void **state);

#define property_test(check, seed_count)                                \
    {                                                                   \
#check, property_run, NULL, property_report, &(struct property) \
        {                                                               \
            check, seed_count, 0                                        \
        }                                                               \
    }
