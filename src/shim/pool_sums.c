#include "shim/pool_sums.h"

#include "shim/live_table.h"

#define EXPONENTS (1u << ALLOC_MARKER_EXPONENT_BITS)

/* For one exponent and one source at a time, which keeps this small. */
static struct {
    uint64_t objects;
    uint64_t bytes;
} sums[ALLOC_MARKER_CLASSES];

/* Returns a bit for each exponent that the source has in the table. */
static uint32_t add_up(uint32_t exponent, uint64_t source)
{
    const struct alloc_marker_block *slots = (const struct alloc_marker_block *)live_table_state.slots_address;
    uint32_t exponents = 0;
    for (uint32_t i = __atomic_load_n(&live_table_state.slots_used, __ATOMIC_ACQUIRE); i--;) {
        struct alloc_marker_block block = slots[i];
        bool counts = block.address >= ALLOC_MARKER_FIRST_ADDRESS && (block.size & ALLOC_MARKER_PYTHON_BIT) == source;
        uint32_t pool = counts ? alloc_marker_pool(block.id) : 0;
        exponents |= 1u << pool % EXPONENTS;
        if (pool && pool % EXPONENTS == exponent) {
            sums[pool / EXPONENTS % ALLOC_MARKER_CLASSES].objects += alloc_marker_objects(&block);
            sums[pool / EXPONENTS % ALLOC_MARKER_CLASSES].bytes += block.weight_bytes;
        }
    }
    return exponents;
}

static void visit_source(uint64_t source, void (*visit)(uint32_t pool, uint64_t objects, uint64_t bytes))
{
    uint32_t exponents = add_up(0, source); /* which no pool has */
    for (uint32_t exponent = 1; exponent < EXPONENTS; exponent++) {
        if (!(exponents >> exponent & 1))
            continue;
        add_up(exponent, source);
        for (uint32_t block_class = 0; block_class < ALLOC_MARKER_CLASSES; block_class++) {
            if (!sums[block_class].bytes)
                continue;
            visit(alloc_marker_make_pool(block_class, exponent), sums[block_class].objects | source,
                  sums[block_class].bytes);
            sums[block_class].objects = sums[block_class].bytes = 0;
        }
    }
}

void pool_sums_visit(void (*visit)(uint32_t pool, uint64_t objects, uint64_t bytes))
{
    static bool has_begun;
    if (__atomic_exchange_n(&has_begun, true, __ATOMIC_RELAXED))
        return;
    visit_source(0, visit);
    visit_source(ALLOC_MARKER_PYTHON_BIT, visit);
}
