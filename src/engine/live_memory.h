/* The stack of a thread that is not running, read from outside a page at a time. */
#pragma once

#include "unwind/host_step.h"

#define LIVE_PAGE_BYTES 4096

struct live_memory {
    struct unwind_memory memory;
    uint32_t tid;
    /* A frame's saved registers often straddle two pages. */
    uint64_t page_addresses[2];
    uint8_t pages[2][LIVE_PAGE_BYTES];
};

void live_memory_init(struct live_memory *live, uint32_t tid);
