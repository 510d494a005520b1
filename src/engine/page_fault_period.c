#include "engine/page_fault_period.h"

#include <unistd.h>

#include "base/macros.h"

/* The kernel takes every nth fault. With a prime n, a loop over a few buffers does not hit the same one each time. */
uint64_t page_fault_period(uint64_t interval_bytes)
{
    enum {
        SHORTEST = 7,
        LONGEST = 1 << 20
    };
    for (uint64_t period = MAX(SHORTEST, MIN(interval_bytes / (uint64_t)getpagesize(), LONGEST));; period--) {
        uint64_t divisor = 2;
        while (divisor * divisor <= period && period % divisor)
            divisor++;
        if (divisor * divisor > period)
            return period;
    }
}
