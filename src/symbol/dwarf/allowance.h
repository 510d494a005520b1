/* What reading one file's DWARF may cost. A target chooses the file, so every loop and table answers to this. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct allowance {
    size_t max_bytes;  /* each table takes a fixed fraction at most */
    int64_t work_left; /* roughly in bytes read */
    bool shed;         /* something was left out for want of either */
};

static inline bool allowance_spend(struct allowance *allowance, uint64_t work)
{
    allowance->work_left -= (int64_t)work;
    allowance->shed |= allowance->work_left < 0;
    return allowance->work_left >= 0;
}

/* Whether `bytes` are within 1/`divisor` of the memory. */
static inline bool allowance_fits(struct allowance *allowance, uint64_t bytes, size_t divisor)
{
    bool fits = bytes <= allowance->max_bytes / divisor;
    allowance->shed |= !fits;
    return fits;
}
