/* Gives each distinct run of bytes a number, from 0 in order of arrival. All zeros is an empty table. Not thread-safe.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/array.h"

#define INTERN_NONE UINT32_MAX

struct intern_entry {
    uint32_t first_word;
    uint32_t size;
    uint32_t hash;
};

struct intern_table {
    ARRAY_OF(uint64_t) words;
    ARRAY_OF(struct intern_entry) entries;
    uint32_t *slots; /* an entry's number + 1, or 0 */
    size_t slot_count;
};

/* Frees the memory; the table stays usable. */
void intern_table_clear(struct intern_table *table);

/* INTERN_NONE when out of memory. `bytes` must not point into the table. */
uint32_t intern_table_add(struct intern_table *table, const void *bytes, size_t size);
uint32_t intern_table_find(const struct intern_table *table, const void *bytes, size_t size);

/* Aligned for any integer and followed by a NUL. Holds until the next addition. */
static inline const void *intern_table_at(const struct intern_table *table, uint32_t number)
{
    return table->words.items + table->entries.items[number].first_word;
}

static inline size_t intern_table_size(const struct intern_table *table, uint32_t number)
{
    return table->entries.items[number].size;
}

static inline uint32_t intern_table_count(const struct intern_table *table)
{
    return (uint32_t)table->entries.count;
}

static inline size_t intern_table_bytes(const struct intern_table *table)
{
    return array_bytes(&table->words) + array_bytes(&table->entries) + table->slot_count * sizeof(*table->slots);
}
