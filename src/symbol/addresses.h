/* Lookups work on many addresses at once, ascending and distinct, so that one pass over a table serves them all. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The index of the first address at or above `address`; `count` if there is none. */
static inline size_t addresses_first_from(const uint64_t *addresses, size_t count, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (addresses[middle] < address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}
