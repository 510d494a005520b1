/*
 * ZGC moves objects while the program runs, and mends a reference only when it is next used or marked. A reference has
 * a colour, which says whether that has happened since objects last began to move. If not, and its page has a
 * forwarding, the new place is in that forwarding's hash table. An object that is not there has not moved yet.
 *
 * With generations the colour is below the address, and is one of four bits: the low bit of its number belongs to the
 * young generation, and the high one to the old. Without them it is above the address, and a part of it.
 */
#include "runtime/hotspot/zgc.h"

#include "base/macros.h"

#define GRANULE_SHIFT 21
#define COLOUR_SHIFT 12
#define FROM_OLD_TO_OLD 0x30
#define ENTRY_INDEX_SHIFT 46
#define MAX_PROBES 1024
#define MAX_HEAP_BYTES (256 * KIB)

static uint64_t word_at(struct memory_cache *memory, uint64_t address)
{
    return memory_cache_number(memory, address, sizeof(uint64_t));
}

static uint64_t constant_at(struct memory_cache *memory, uint64_t address)
{
    return memory_cache_constant(memory, address, sizeof(uint64_t));
}

bool hotspot_zgc_init(struct hotspot_zgc *zgc, const struct hotspot_zgc_layout *layout, bool has_generations,
                      uint64_t heap, struct memory_cache *memory)
{
    uint64_t globals = constant_at(memory, layout->globals);
    *zgc = (struct hotspot_zgc){.layout = layout,
                                .has_generations = has_generations,
                                .offset_mask = constant_at(memory, constant_at(memory, globals + layout->offset_mask)),
                                .good_mask_address = constant_at(memory, globals + layout->good_mask)};
    if (!has_generations) {
        zgc->old_table = word_at(memory, heap + layout->table + 8);
        return zgc->offset_mask && zgc->old_table;
    }
    /* The VM does not say where the generations are. The old one comes first, and in each a pointer to the page table
     * is followed by the length, which is at most the page table's, and the address of its own table. */
    uint64_t page_table = heap + layout->table, end = heap + MIN(layout->heap_end, MAX_HEAP_BYTES);
    for (uint64_t at = page_table; at < end && !zgc->young_table; at += 8) {
        if (word_at(memory, at) == page_table && word_at(memory, at + 8) - 1 < word_at(memory, page_table) &&
            word_at(memory, at + 16) % MEMORY_CACHE_PAGE_BYTES == 0)
            *(zgc->old_table ? &zgc->young_table : &zgc->old_table) = word_at(memory, at + 16);
    }
    return zgc->offset_mask && zgc->young_table;
}

static uint32_t hash_of(uint32_t key)
{
    key = (key << 15) - key - 1;
    key = (key ^ key >> 12) * 5;
    key = (key ^ key >> 4) * 2057;
    return key ^ key >> 16;
}

static uint64_t forwarding_of(struct memory_cache *memory, uint64_t table, uint64_t offset)
{
    return word_at(memory, table + (offset >> GRANULE_SHIFT) * 8);
}

static uint64_t forward(const struct hotspot_zgc *zgc, struct memory_cache *memory, uint64_t forwarding,
                        uint64_t offset)
{
    const struct hotspot_zgc_layout *layout = zgc->layout;
    if (!forwarding)
        return offset;
    uint64_t index = (offset - word_at(memory, forwarding + layout->forwarding_start)) >>
                     word_at(memory, forwarding + layout->forwarding_shift) % 64;
    uint64_t mask = word_at(memory, forwarding + layout->forwarding_length) - 1, slot = hash_of((uint32_t)index);
    for (size_t i = 0; i < MAX_PROBES; i++, slot++) {
        uint64_t entry = word_at(memory, forwarding + layout->forwarding_bytes + (slot & mask) * 8);
        if (!(entry & 1))
            break;
        if (entry >> ENTRY_INDEX_SHIFT == index)
            return (entry & ((UINT64_C(1) << ENTRY_INDEX_SHIFT) - 1)) >> 1;
    }
    return offset;
}

static uint64_t follow_generational(const struct hotspot_zgc *zgc, struct memory_cache *memory, uint64_t reference)
{
    int colour = __builtin_ffs((int)(reference >> COLOUR_SHIFT & 0xf)) - 1;
    int good = __builtin_ffs((int)(zgc->good_mask >> COLOUR_SHIFT & 0xf)) - 1;
    if (colour < 0)
        return 0;
    uint64_t address = reference >> (COLOUR_SHIFT + colour + 1) & ~UINT64_C(7), offset = address & zgc->offset_mask;
    if (!address || colour == good)
        return address;
    bool young_has_moved = (colour ^ good) & 1, old_has_moved = (colour ^ good) & 2;
    if (old_has_moved && (reference & FROM_OLD_TO_OLD) == FROM_OLD_TO_OLD)
        young_has_moved = false;
    uint64_t forwarding = young_has_moved ? forwarding_of(memory, zgc->young_table, offset) : 0;
    if (!forwarding && old_has_moved)
        forwarding = forwarding_of(memory, zgc->old_table, offset);
    return address - offset + forward(zgc, memory, forwarding, offset);
}

uint64_t hotspot_zgc_follow(const struct hotspot_zgc *zgc, struct memory_cache *memory, uint64_t reference)
{
    if (zgc->has_generations)
        return follow_generational(zgc, memory, reference);
    uint64_t offset = reference & zgc->offset_mask;
    if (!reference || reference == (zgc->good_mask | offset))
        return reference;
    return zgc->good_mask | forward(zgc, memory, forwarding_of(memory, zgc->old_table, offset), offset);
}
