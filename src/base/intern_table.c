#include "base/intern_table.h"

#include <string.h>
#include <xxhash.h>

/* The slot that holds the bytes, or the empty one where they belong. */
static size_t find_slot(const struct intern_table *table, const void *bytes, size_t size, uint32_t hash)
{
    size_t mask = table->slot_count - 1;
    size_t slot = hash & mask;
    for (; table->slots[slot]; slot = (slot + 1) & mask) {
        const struct intern_entry *entry = &table->entries.items[table->slots[slot] - 1];
        if (entry->hash == hash && entry->size == size &&
            (!size || memcmp(table->words.items + entry->first_word, bytes, size) == 0))
            break;
    }
    return slot;
}

static bool grow_slots(struct intern_table *table)
{
    size_t slot_count = table->slot_count ? table->slot_count * 2 : 64;
    uint32_t *slots = slot_count <= UINT32_MAX ? calloc(slot_count, sizeof(*slots)) : NULL;
    if (!slots)
        return false;
    for (size_t i = 0; i < table->entries.count; i++) {
        size_t slot = table->entries.items[i].hash & (slot_count - 1);
        while (slots[slot])
            slot = (slot + 1) & (slot_count - 1);
        slots[slot] = (uint32_t)i + 1;
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    return true;
}

void intern_table_clear(struct intern_table *table)
{
    free(table->words.items);
    free(table->entries.items);
    free(table->slots);
    *table = (struct intern_table){0};
}

uint32_t intern_table_add(struct intern_table *table, const void *bytes, size_t size)
{
    if (table->entries.count * 2 >= table->slot_count && !grow_slots(table))
        return INTERN_NONE;
    uint32_t hash = (uint32_t)XXH3_64bits(bytes, size);
    size_t slot = find_slot(table, bytes, size, hash);
    if (table->slots[slot])
        return table->slots[slot] - 1;

    size_t first_word = table->words.count;
    size_t end_word = first_word + size / sizeof(uint64_t) + 1;
    if (size > UINT32_MAX || end_word > UINT32_MAX || !array_reserve(&table->words, end_word) ||
        !array_push(&table->entries, (struct intern_entry){(uint32_t)first_word, (uint32_t)size, hash}))
        return INTERN_NONE;
    table->words.items[end_word - 1] = 0;
    if (size)
        memcpy(table->words.items + first_word, bytes, size);
    table->words.count = end_word;
    table->slots[slot] = (uint32_t)table->entries.count;
    return table->slots[slot] - 1;
}

uint32_t intern_table_find(const struct intern_table *table, const void *bytes, size_t size)
{
    if (!table->slot_count)
        return INTERN_NONE;
    return table->slots[find_slot(table, bytes, size, (uint32_t)XXH3_64bits(bytes, size))] - 1;
}
