#include "base/budget.h"

struct budget budget_divide(size_t total_bytes)
{
    size_t percent = (MAX(total_bytes, BUDGET_MIN_BYTES) - BUDGET_FIXED_BYTES) / 100;
    /* A ring counts twice: in the kernel, and in the resident size. */
    size_t ring_bytes = 256 * KIB;
    while (ring_bytes * 2 <= percent && ring_bytes < 16 * MIB)
        ring_bytes *= 2;
    return (struct budget){
        .ring_bytes = ring_bytes,
        .kernel_unwind_bytes = 10 * percent,
        .thread_bytes = 40 * percent,
        .host_unwind_bytes = 6 * percent,
        .process_bytes = 10 * percent,
        .symbol_bytes = 12 * percent,
        .runtime_bytes = 8 * percent,
        .sample_set_bytes = 7 * percent,
        .own_set_bytes = 3 * percent,
        .set_pool_bytes = 16 * percent,
        .batch_queue_bytes = 8 * percent,
        .sink_queue_bytes = 6 * percent,
    };
}
