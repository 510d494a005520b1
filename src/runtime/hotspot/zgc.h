/* Follows ZGC's references, which may still name the place that an object has been moved from. */
#pragma once

#include "process/memory_cache.h"
#include "runtime/hotspot/heap_layout.h"

struct hotspot_zgc {
    const struct hotspot_zgc_layout *layout;
    bool has_generations;
    uint64_t offset_mask;
    uint64_t good_mask_address;
    uint64_t good_mask; /* the caller keeps it current; it changes only in a pause */
    uint64_t old_table; /* of forwardings, by granule */
    uint64_t young_table;
};

/* `heap` is the CollectedHeap. Borrows the layout. False if the collector is unlike those that are known. */
bool hotspot_zgc_init(struct hotspot_zgc *zgc, const struct hotspot_zgc_layout *layout, bool has_generations,
                      uint64_t heap, struct memory_cache *memory);
/* The object's address, or 0. */
uint64_t hotspot_zgc_follow(const struct hotspot_zgc *zgc, struct memory_cache *memory, uint64_t reference);
