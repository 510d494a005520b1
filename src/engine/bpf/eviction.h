/* First in, first out, for the host's list of what a kernel map holds. The caller does the locking. */
#pragma once

#include "base/hash_table.h"

struct eviction {
    size_t order_offset; /* of the uint64_t in each entry that eviction_admit gave */
    bool (*lacks_room)(const void *context);
    void (*evict)(void *context, void *entry); /* removes it from the table too */
    uint64_t next_order;
    uint64_t oldest_order;
};

/* Evicts the oldest entries until there is room, then adds one for the key. Returns NULL without memory. */
void *eviction_admit(struct eviction *eviction, struct hash_table *entries, const void *key, void *context);
