/* Decides which blocks are sampled, keeps them in the live table and tells the marker. Any thread may call it. */
#pragma once

#include "shim/live_table.h"
#include "shim/poisson.h"

struct sampler_thread {
    uint64_t countdown; /* bytes up to and including the next sampled one; 0 until the thread's first allocation */
    uint64_t granted;   /* minus the countdown, this is all the bytes that the thread has counted */
    uint64_t random;
    struct poisson_weigher weigher;
    uint32_t sequence;
};

/* Any other model may call malloc to make a thread's copy. */
extern INTERNAL __thread struct sampler_thread sampler_thread __attribute__((tls_model("initial-exec")));

/* Counts `size` bytes and returns true, unless they reach the next sample. True also means that the next allocator
 * has been found. */
INLINE bool sampler_skip(size_t size)
{
    if (UNLIKELY(size >= sampler_thread.countdown))
        return false;
    sampler_thread.countdown -= size;
    return true;
}

/* Counts a new block, and samples it if its turn has come. Accepts NULL. `caller` is the entry point's return address.
 */
void sampler_count(void *block, size_t size, const void *caller);

INLINE void sampler_count_inline(void *block, size_t size)
{
    if (block && !sampler_skip(size)) {
        sampler_count(block, size, __builtin_return_address(0));
        __asm__ volatile(""); /* no tail call: the entry point's frame names the sample */
    }
}

/* Some allocators build one entry point on another: musl's calloc calls malloc, which comes back through this library.
 * Between these two nothing is counted, so the block is sampled once, and with none of the allocator's frames, which
 * may lack unwind data, on its stack. */
INLINE uint64_t sampler_pause(void)
{
    uint64_t countdown = sampler_thread.countdown;
    sampler_thread.countdown = UINT64_MAX;
    return countdown;
}

INLINE void sampler_resume(uint64_t countdown, void *block, size_t size)
{
    sampler_thread.countdown = countdown;
    sampler_count_inline(block, size);
}

/* An exception would leave a pause in force. A call that may throw compares this before and after instead. */
INLINE uint64_t sampler_counted_bytes(void)
{
    return sampler_thread.granted - sampler_thread.countdown;
}

/* Call before the allocator takes the block back, because another thread may get the same address at once. */
void sampler_release(void *block);

INLINE void sampler_release_if_sampled(void *block)
{
    if (UNLIKELY(live_table_may_hold((uintptr_t)block)))
        sampler_release(block);
}

/* A resize releases the old block only if it succeeds. Call these around it; the second accepts NULL. */
INLINE struct alloc_marker_block *sampler_resize_begin(void *block)
{
    return UNLIKELY(live_table_may_hold((uintptr_t)block)) ? live_table_detach((uintptr_t)block) : NULL;
}

void sampler_resize_end(struct alloc_marker_block *slot, bool released);
