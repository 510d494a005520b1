/* The stack of a thread that is not running, read from outside a page at a time. */
#pragma once

#include "process/access.h"
#include "unwind/host_step.h"

#define LIVE_PAGE_BYTES 4096

struct live_memory {
    struct unwind_memory memory;
    struct process_access *access;
    /* A frame's saved registers often straddle two pages. */
    uint64_t page_addresses[2];
    uint8_t pages[2][LIVE_PAGE_BYTES];
};

/* Borrows the handle. */
void live_memory_init(struct live_memory *live, struct process_access *access);
