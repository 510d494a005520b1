#include "support/property.h"

#include <stdlib.h>

void property_run(void **state)
{
    struct property *property = *state;
    const char *chosen = getenv("TEST_SEED");
    unsigned first = chosen ? strtoul(chosen, NULL, 10) : 1, last = chosen ? first : property->seed_count;
    for (property->running_seed = first; property->running_seed <= last; property->running_seed++)
        property->check(property->running_seed);
    property->running_seed = 0;
}

int property_report(void **state)
{
    const struct property *property = *state;
    if (property->running_seed)
        print_error("failed with TEST_SEED=%u\n", property->running_seed);
    return 0;
}
