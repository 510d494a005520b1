/*
 * The allocation sampler's table of live blocks
 *
 *   filter   a byte for each hash of an address    every free reads one byte, and nearly always stops at a 0
 *   index    buckets, from an address to its slot  read only by a free that got past the filter
 *   slots    the blocks themselves                 all that a profiler reads, from outside and at any moment
 *
 * Who may touch a slot
 *
 *   vacant     on the stack of vacant slots, or never used; whoever pops it has it alone
 *   filled     by that thread, with the address last; then the filter counts it, and then the index leads to it
 *   entered    nobody writes it; only the thread that frees the address can take its index entry
 *   detached   that thread's alone, out of index and filter but still seen by a profiler: realloc holds it so while the
 *              allocator may hand the address to another thread, and enters it again if the call fails
 *   vacated    the address is cleared first; then it goes on the stack
 *
 * The heap gives an address to one thread at a time, and a block is entered before malloc returns it and detached
 * before the allocator has it back. So threads compete only for free entries, counts and the stack's top, each with one
 * atomic instruction, and none ever waits for another. A signal handler or a fork that cuts in finds a usable table:
 * at worst a child keeps one slot or count of a thread that it does not have.
 */
#include "shim/live_table.h"

#include "shim/poisson.h"

/* The index leads from an address to its slot. An entry is 0, or some bits of the hash above the slot's number plus 1.
 * An address has one bucket in each tier and never moves, so removal needs no tombstone. The large tier is used only
 * when a bucket of the small one is full, so a process with a heap of a few GiB never touches its pages. */
#define BUCKET_ENTRIES 16
#define SMALL_TIER_BUCKETS (1u << 10)
#define LARGE_TIER_BUCKETS (1u << 14)
#define ENTRY_SLOT_MASK (2 * LIVE_TABLE_SLOTS - 1)

struct bucket {
    _Alignas(64) uint32_t entries[BUCKET_ENTRIES];
};

struct place {
    struct bucket *small;
    struct bucket *large;
    uint32_t *overflowed; /* how many of the small bucket's addresses are in the large tier */
    uint32_t tag;
};

static struct alloc_marker_block slots[LIVE_TABLE_SLOTS];
static struct bucket small_tier[SMALL_TIER_BUCKETS];
static struct bucket large_tier[LARGE_TIER_BUCKETS];
static uint32_t overflow_counts[SMALL_TIER_BUCKETS];

/* A stack of vacant slots, by number plus 1. The upper half of the top counts changes, so that a thread which slept
 * through a pop and a push of the same slot does not install a stale link. */
static uint64_t vacant_top;
static uint32_t vacant_links[LIVE_TABLE_SLOTS];

uint8_t live_table_filter[1u << LIVE_TABLE_FILTER_BITS];

/* The inner name is hidden, so that a second copy of this library keeps its own state. */
EXPORTED struct alloc_marker_state exported_state __asm__(ALLOC_MARKER_STATE) = {.slots_address = (uintptr_t)slots};
extern struct alloc_marker_state live_table_state __attribute__((alias(ALLOC_MARKER_STATE)));

#define LOAD(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define STORE(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define SWAP_IF(pointer, expected, value) \
    __atomic_compare_exchange_n(pointer, expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)

static uint64_t next_top(uint64_t top, uint32_t link)
{
    return ((top >> 32) + 1) << 32 | link;
}

static struct alloc_marker_block *take_slot(void)
{
    for (uint64_t top = LOAD(&vacant_top); (uint32_t)top;) {
        uint32_t number = (uint32_t)top - 1;
        if (SWAP_IF(&vacant_top, &top, next_top(top, LOAD(&vacant_links[number]))))
            return &slots[number];
    }
    for (uint32_t used = LOAD(&live_table_state.slots_used); used < LIVE_TABLE_SLOTS;)
        if (SWAP_IF(&live_table_state.slots_used, &used, used + 1))
            return &slots[used];
    return NULL;
}

void live_table_vacate(struct alloc_marker_block *slot)
{
    uint32_t number = slot - slots;
    STORE(&slot->address, 0);
    uint64_t top = LOAD(&vacant_top);
    do
        STORE(&vacant_links[number], (uint32_t)top);
    while (!SWAP_IF(&vacant_top, &top, next_top(top, number + 1)));
}

static struct place place_of(uint64_t address)
{
    uint64_t hash = poisson_scramble(address);
    return (struct place){
        .small = &small_tier[hash % SMALL_TIER_BUCKETS],
        .large = &large_tier[(hash >> 16) % LARGE_TIER_BUCKETS],
        .overflowed = &overflow_counts[hash % SMALL_TIER_BUCKETS],
        .tag = (hash >> 32) & ~ENTRY_SLOT_MASK,
    };
}

static bool bucket_add(struct bucket *bucket, uint32_t entry)
{
    for (int i = 0; i < BUCKET_ENTRIES; i++) {
        uint32_t found = LOAD(&bucket->entries[i]);
        if (!found && SWAP_IF(&bucket->entries[i], &found, entry))
            return true;
    }
    return false;
}

/* Most searches are for a block that only got past the filter by chance, so rule those out four entries at a time. The
 * loads race with other threads, but the one entry that matters cannot change. */
__attribute__((no_sanitize("thread"))) static bool bucket_has_tag(const struct bucket *bucket, uint32_t tag)
{
    typedef uint32_t lanes __attribute__((vector_size(16), may_alias));
    const lanes *entries = (const lanes *)bucket->entries;
    lanes matches = {0};
    for (int i = 0; i < BUCKET_ENTRIES / 4; i++)
        matches |= (lanes)((entries[i] & ~ENTRY_SLOT_MASK) == tag);
    return matches[0] | matches[1] | matches[2] | matches[3];
}

static struct alloc_marker_block *bucket_remove(struct bucket *bucket, uint32_t tag, uint64_t address)
{
    if (!bucket_has_tag(bucket, tag))
        return NULL;
    for (int i = 0; i < BUCKET_ENTRIES; i++) {
        /* With the right tag this leaves the slot's number; otherwise, or for an empty entry, something too large. */
        uint32_t entry = LOAD(&bucket->entries[i]);
        uint32_t number = (entry ^ tag) - 1;
        if (UNLIKELY(number < LIVE_TABLE_SLOTS) && LOAD(&slots[number].address) == address &&
            SWAP_IF(&bucket->entries[i], &entry, 0))
            return &slots[number];
    }
    return NULL;
}

static bool filter_add(uint64_t address)
{
    uint8_t *count = live_table_filter_count(address);
    for (uint8_t seen = LOAD(count); seen != LIVE_TABLE_FINGERPRINT_BIT - 1;) {
        uint8_t next = !seen ? live_table_fingerprint(address) : seen & LIVE_TABLE_FINGERPRINT_BIT ? 2 : seen + 1;
        if (SWAP_IF(count, &seen, next))
            return true;
    }
    return false;
}

static void filter_remove(uint64_t address)
{
    uint8_t *count = live_table_filter_count(address), seen = LOAD(count);
    while (!SWAP_IF(count, &seen, seen & LIVE_TABLE_FINGERPRINT_BIT ? 0 : seen - 1))
        continue;
}

bool live_table_reattach(struct alloc_marker_block *slot)
{
    if (!filter_add(slot->address))
        return false;
    struct place place = place_of(slot->address);
    uint32_t entry = place.tag | (uint32_t)(slot - slots + 1);
    if (bucket_add(place.small, entry))
        return true;
    if (bucket_add(place.large, entry)) {
        __atomic_fetch_add(place.overflowed, 1, __ATOMIC_RELAXED);
        return true;
    }
    filter_remove(slot->address);
    return false;
}

bool live_table_add(const struct alloc_marker_block *block)
{
    struct alloc_marker_block *slot = take_slot();
    if (!slot)
        return false;
    slot->id = block->id;
    slot->size = block->size;
    slot->weight_bytes = block->weight_bytes;
    STORE(&slot->address, block->address);
    if (live_table_reattach(slot))
        return true;
    live_table_vacate(slot);
    return false;
}

struct alloc_marker_block *live_table_detach(uint64_t address)
{
    if (address < ALLOC_MARKER_FIRST_ADDRESS)
        return NULL;
    struct place place = place_of(address);
    struct alloc_marker_block *slot = bucket_remove(place.small, place.tag, address);
    if (!slot && LOAD(place.overflowed)) {
        slot = bucket_remove(place.large, place.tag, address);
        if (slot)
            __atomic_fetch_sub(place.overflowed, 1, __ATOMIC_RELAXED);
    }
    if (slot)
        filter_remove(address);
    return slot;
}
