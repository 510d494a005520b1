#include "runtime/jit/map_table.h"

static bool may_follow(const struct map_table *table, const struct map_piece *piece)
{
    if (piece->place == MAP_AT_LINE || piece->place == MAP_IN_LONG_LINE)
        return table->taken <= piece->size && (table->place == MAP_AT_LINE || table->place == MAP_IN_LONG_LINE);
    /* The last record, or the header, gives its size in 32 bits. */
    if (table->taken > (uint64_t)piece->size + UINT32_MAX)
        return false;
    if (piece->place == MAP_AT_HEADER && table->taken)
        return !table->count && (table->place == MAP_AT_RECORD || table->place == MAP_AT_UNTIMED_RECORD);
    return table->place == piece->place;
}

bool map_table_is_sound(const struct map_table *table, size_t size, const struct map_piece *piece)
{
    if (size < sizeof(*table) || size > MAP_TABLE_MAX_BYTES(piece->size) ||
        size != sizeof(*table) + table->count * sizeof(*table->entries) || !may_follow(table, piece))
        return false;
    for (size_t i = 0; i < table->count; i++) {
        const struct map_entry *entry = &table->entries[i];
        size_t bytes = map_text_bytes(entry->function_bytes, entry->file_bytes);
        if (bytes > (piece->by_runs ? MAP_RUN_MAX_BYTES : MAP_SYMBOL_MAX_BYTES) ||
            entry->text_offset + bytes > MIN(piece->size, table->taken) || entry->is_anonymous > !entry->function_bytes)
            return false;
    }
    return true;
}
