/* alloc_pairs PAIRS LIVE_BLOCKS [wait]: the CPU time of malloc and free, beside that many live blocks of 2 MiB. Slices
 * that call them alternate with slices that call glibc by its inner names, past any sampler, so both meet the same
 * noise. */
#include "blocks.h"

#define SLICES 100
#define RING_BLOCKS 4096

extern void *plain_malloc(size_t size) __asm__("__libc_malloc");
extern void plain_free(void *block) __asm__("__libc_free");

/* same_block is the allocator's best case. mixed_blocks frees each of 16 to 256 bytes 4,096 allocations later. */
#define DEFINE_PATTERNS(prefix, allocate, release)                                      \
    static NAMED __attribute__((aligned(64))) void prefix##same_block(uint64_t pairs)   \
    {                                                                                   \
        for (uint64_t i = 0; i < pairs; i++)                                            \
            release(escape(allocate(64)));                                              \
    }                                                                                   \
    static NAMED __attribute__((aligned(64))) void prefix##mixed_blocks(uint64_t pairs) \
    {                                                                                   \
        static void *ring[RING_BLOCKS];                                                 \
        uint64_t random = 1;                                                            \
        for (uint64_t i = 0; i < pairs; i++) {                                          \
            random = random * 6364136223846793005 + 1442695040888963407;                \
            release(ring[i % RING_BLOCKS]);                                             \
            ring[i % RING_BLOCKS] = escape(allocate(16 + 16 * (random >> 60)));         \
        }                                                                               \
    }

DEFINE_PATTERNS(usual_, malloc, free)
DEFINE_PATTERNS(plain_, plain_malloc, plain_free)

static uint64_t time_ns(void (*pattern)(uint64_t), uint64_t pairs)
{
    uint64_t start_ns = thread_cpu_ns();
    pattern(pairs);
    return thread_cpu_ns() - start_ns;
}

static void compare(const char *name, void (*usual)(uint64_t), void (*plain)(uint64_t), uint64_t pairs)
{
    usual(pairs / 10);
    plain(pairs / 10);
    uint64_t usual_ns = 0, plain_ns = 0;
    for (int slice = 0; slice < SLICES; slice++) {
        usual_ns += time_ns(usual, pairs / SLICES);
        plain_ns += time_ns(plain, pairs / SLICES);
    }
    printf("%s %llu\n%s.plain %llu\n", name, (unsigned long long)usual_ns, name, (unsigned long long)plain_ns);
}

int main(int argc, char **argv)
{
    uint64_t pairs = number_argument(argc, argv, 1);
    if (argc > 3)
        wait_for_go();
    for (uint64_t left = number_argument(argc, argv, 2); left > 0; left--)
        checked(malloc(2 * MIB));
    compare("same_block", usual_same_block, plain_same_block, pairs);
    compare("mixed_blocks", usual_mixed_blocks, plain_mixed_blocks, pairs);
    return 0;
}
