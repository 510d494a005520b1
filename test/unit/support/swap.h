/* Swap belongs to the whole machine, so tests do without. */
#pragma once

#include <sys/mman.h>

#include "support/test.h"

/* Makes guard pages of them, which /proc/PID/pagemap shows as it does pages in swap. Skips the test if it cannot. */
static inline void pass_for_swapped(void *pages, size_t bytes)
{
    enum {
        INSTALL_GUARD = 102
    };
    if (madvise(pages, bytes, INSTALL_GUARD) < 0) {
        print_message("guard pages take Linux 6.13\n");
        skip();
    }
}
