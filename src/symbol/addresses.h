/* Lookups work on many addresses at once, ascending and distinct, so that one pass over a table serves them all. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The index of the first address at or above `address`; `count` if there is none. */
static inline size_t addresses_first_from(const uint64_t *addresses, size_t count, uint64_t address)
{
    /* Symbols come in no order, so a branch on the comparison would be mispredicted at every other step. */
    size_t low = 0;
    for (; count > 1; count -= count / 2)
        low += count / 2 & -(size_t)(addresses[low + count / 2 - 1] < address);
    return low + (count && addresses[low] < address);
}
