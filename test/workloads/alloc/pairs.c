/* alloc_pairs PAIRS LIVE_BLOCKS: the CPU time of malloc and free, beside that many live blocks of 2 MiB. */
#include "blocks.h"

#define RING_BLOCKS 4096

/* The allocator's best case, and so the sampler's worst. */
static NAMED void same_block(uint64_t pairs)
{
    for (uint64_t i = 0; i < pairs; i++)
        free(escape(malloc(64)));
}

/* 16 to 256 bytes, each freed 4,096 allocations later. */
static NAMED void mixed_blocks(uint64_t pairs)
{
    static void *ring[RING_BLOCKS];
    uint64_t random = 1;
    for (uint64_t i = 0; i < pairs; i++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        free(ring[i % RING_BLOCKS]);
        ring[i % RING_BLOCKS] = escape(malloc(16 + 16 * (random >> 60)));
    }
}

static void measure(const char *name, void (*run)(uint64_t), uint64_t pairs)
{
    run(pairs / 10);
    uint64_t start_ns = thread_cpu_ns();
    run(pairs);
    print_figure(name, thread_cpu_ns() - start_ns);
}

int main(int argc, char **argv)
{
    uint64_t pairs = number_argument(argc, argv, 1);
    for (uint64_t left = number_argument(argc, argv, 2); left > 0; left--)
        checked(malloc(2 * MIB));
    measure("same_block", same_block, pairs);
    measure("mixed_blocks", mixed_blocks, pairs);
    return 0;
}
