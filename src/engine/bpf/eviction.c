#include "engine/bpf/eviction.h"

static uint64_t *order_of(const struct eviction *eviction, void *entry)
{
    return (uint64_t *)((char *)entry + eviction->order_offset);
}

void *eviction_admit(struct eviction *eviction, struct hash_table *entries, const void *key, void *context)
{
    while (entries->count && eviction->lacks_room(context)) {
        /* An eighth at a time, because each round reads the whole table. */
        eviction->oldest_order += (eviction->next_order - eviction->oldest_order) / 8 + 1;
        for (size_t i = entries->count; i--;) {
            void *entry = hash_table_at(entries, i);
            if (*order_of(eviction, entry) < eviction->oldest_order)
                eviction->evict(context, entry);
        }
    }
    void *entry = hash_table_insert(entries, key, NULL);
    if (entry)
        *order_of(eviction, entry) = eviction->next_order++;
    return entry;
}
