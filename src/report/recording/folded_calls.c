#include "report/recording/folded_calls.h"

void folded_calls_add(struct folded_call_table *table, struct catalog *catalog, uint32_t type, uint32_t window,
                      const uint32_t *frames, size_t depth, int64_t value)
{
    table->stack_count++;
    for (size_t i = 0; i < depth; i++) {
        uint32_t key[] = {type, catalog_frame(catalog, frames[i])->key.name};
        struct folded_calls *calls = hash_table_insert(&table->functions, key, NULL);
        if (!calls) {
            catalog->failed = true;
            return;
        }
        if (catalog->types[type].is_gauge && calls->window != window)
            calls->flat = calls->cumulative = 0;
        calls->flat += i == 0 ? value : 0;
        calls->cumulative += calls->last_stack == table->stack_count ? 0 : value;
        calls->window = window;
        calls->last_stack = table->stack_count;
    }
}
