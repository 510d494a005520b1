#include "shim/pool_sums.h"

#include "shim/live_table.h"

#define EXPONENTS (1u << ALLOC_MARKER_EXPONENT_BITS)

/* For one exponent at a time, which keeps this small. */
static struct {
    uint64_t objects;
    uint64_t bytes;
} sums[ALLOC_MARKER_CLASSES];

/* Returns a bit for each exponent in the table. */
static uint32_t add_up(uint32_t exponent)
{
    const struct alloc_marker_block *slots = (const struct alloc_marker_block *)live_table_state.slots_address;
    uint32_t exponents = 0;
    for (uint32_t i = __atomic_load_n(&live_table_state.slots_used, __ATOMIC_ACQUIRE); i--;) {
        struct alloc_marker_block block = slots[i];
        uint32_t pool = block.address >= ALLOC_MARKER_FIRST_ADDRESS ? alloc_marker_pool(block.id) : 0;
        exponents |= 1u << pool % EXPONENTS;
        if (pool && pool % EXPONENTS == exponent) {
            sums[pool / EXPONENTS % ALLOC_MARKER_CLASSES].objects += alloc_marker_objects(&block);
            sums[pool / EXPONENTS % ALLOC_MARKER_CLASSES].bytes += block.weight_bytes;
        }
    }
    return exponents;
}

void pool_sums_visit(void (*visit)(uint32_t pool, uint64_t objects, uint64_t bytes))
{
    static bool has_begun;
    if (__atomic_exchange_n(&has_begun, true, __ATOMIC_RELAXED))
        return;
    uint32_t exponents = add_up(0); /* which no pool has */
    for (uint32_t exponent = 1; exponent < EXPONENTS; exponent++) {
        if (!(exponents >> exponent & 1))
            continue;
        add_up(exponent);
        for (uint32_t block_class = 0; block_class < ALLOC_MARKER_CLASSES; block_class++) {
            if (!sums[block_class].bytes)
                continue;
            visit(alloc_marker_make_pool(block_class, exponent), sums[block_class].objects, sums[block_class].bytes);
            sums[block_class].objects = sums[block_class].bytes = 0;
        }
    }
}
