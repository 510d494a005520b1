/* What the allocation workloads share. */
#pragma once

#include "../../../src/model/alloc_marker.h"
#include "workload.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Hides a block's origin and use, so that the compiler keeps the calls that allocate and free it. */
INLINED void *escape(void *block)
{
    __asm__ volatile("" : "+r"(block)::"memory");
    return block;
}

INLINED void *checked(void *block)
{
    block = escape(block);
    REQUIRE(block);
    return block;
}

/* More than any allocator can give, and unknown to the compiler. */
INLINED size_t impossible_size(void)
{
    return (size_t)escape((void *)(SIZE_MAX / 4));
}

extern const struct alloc_marker_state sampler_state __asm__(ALLOC_MARKER_STATE) __attribute__((weak));

/* The sampler's table as a profiler would read it; all zero without the sampler. */
struct table_sum {
    uint64_t blocks;
    uint64_t bytes;
    uint64_t addresses;
    uint64_t ids;
};

static inline struct table_sum sum_table(void)
{
    struct table_sum sum = {0, 0, 0, 0};
    for (uint32_t i = 0; &sampler_state && i < sampler_state.slots_used; i++) {
        const struct alloc_marker_block *slot = (const struct alloc_marker_block *)sampler_state.slots_address + i;
        if (slot->address >= ALLOC_MARKER_FIRST_ADDRESS) {
            sum.blocks++;
            sum.bytes += slot->weight_bytes;
            sum.addresses += slot->address;
            sum.ids += slot->id;
        }
    }
    return sum;
}

struct usage {
    uint64_t objects;
    uint64_t bytes;
    uint64_t live_objects;
    uint64_t live_bytes;
};

/* Calls `exercise`, which returns what it allocated, and prints that under the profile's names for it. NAME.table_bytes
 * is what the sampler's table gained meanwhile. */
static inline void print_usage(const char *name, struct usage (*exercise)(void))
{
    uint64_t before = sum_table().bytes;
    struct usage usage = exercise();
    long long gained = (long long)(sum_table().bytes - before);
    printf("%s.alloc_objects %llu\n%s.alloc_space %llu\n", name, (unsigned long long)usage.objects, name,
           (unsigned long long)usage.bytes);
    printf("%s.inuse_objects %llu\n%s.inuse_space %llu\n", name, (unsigned long long)usage.live_objects, name,
           (unsigned long long)usage.live_bytes);
    printf("%s.table_bytes %lld\n", name, gained);
    fflush(stdout);
}

#define PRINT_USAGE(exercise) print_usage(#exercise, exercise)

/* Defines a function that allocates 12 blocks with an expression of `size`, and gives 9 of them back with an expression
 * of `block`. Small and large blocks take different paths in every allocator. */
#define EXERCISE(name, allocate, release)                           \
    static NAMED struct usage name(void)                            \
    {                                                               \
        struct usage usage = {0, 0, 0, 0};                          \
        for (int i = 0; i < 12; i++) {                              \
            size_t size = i % 3 ? (size_t)64 * (i + 1) : 300 * KIB; \
            void *block = checked(allocate);                        \
            usage.objects++;                                        \
            usage.bytes += size;                                    \
            if (i < 3) {                                            \
                usage.live_objects++;                               \
                usage.live_bytes += size;                           \
            } else {                                                \
                release;                                            \
            }                                                       \
        }                                                           \
        return usage;                                               \
    }

INLINED void *aligned_to(size_t alignment, void *block)
{
    REQUIRE((uintptr_t)escape(block) % alignment == 0);
    return block;
}
