/* Decides which blocks are sampled, keeps them in the live table and tells the marker. Any thread may call it. */
#pragma once

#include "shim/live_table.h"
#include "shim/sampler_thread.h"

extern INTERNAL struct alloc_marker_reach sampler_reach;

/* Until this call, the entry points only forward. */
void sampler_start(uint64_t interval_bytes, uint64_t seed);
/* Tries to start, as other libraries allocate before this one's constructor runs. False while that is too early. */
bool sampler_start_early(void);

void sampler_before_fork(void);
void sampler_after_fork_in_child(void);
bool sampler_thins(void);
void sampler_at_exit(void *unused);

INLINE bool sampler_skip_in(struct sampler_thread *thread, size_t size)
{
    if (UNLIKELY(size >= thread->countdown))
        return false;
    thread->countdown -= size;
    return true;
}

/* Counts `size` bytes and returns true, unless they reach the next sample. True also means that the next allocator
 * has been found. After false, sampler_count has the last word. */
INLINE bool sampler_skip(size_t size)
{
    struct sampler_thread *thread;
    return LIKELY(sampler_thread_is_at_hand(&thread)) && sampler_skip_in(thread, size);
}

/* Counts a new block, and samples it if its turn has come. Accepts NULL. `caller` is the entry point's return address,
 * and `source` is 0 or ALLOC_MARKER_PYTHON_BIT. */
void sampler_count(void *block, size_t size, const void *caller, uint64_t source);

/* Call before the allocator takes the block back, because another thread may get the same address at once. */
void sampler_release(void *block);

INLINE void sampler_release_if_sampled(void *block)
{
    if (UNLIKELY(live_table_may_hold((uintptr_t)block)))
        sampler_release(block);
}

/* Takes out the entries that lie in a new block, which were freed unseen, and says whether there were any. */
bool sampler_release_covered(void *block, size_t size);
extern INTERNAL bool sampler_checks_all;

INLINE void sampler_count_inline(void *block, size_t size, uint64_t source)
{
    if (UNLIKELY(__atomic_load_n(&sampler_checks_all, __ATOMIC_RELAXED)))
        sampler_release_covered(block, source ? 0 : size);
    if (block && !sampler_skip(size)) {
        sampler_count(block, size, __builtin_return_address(0), source);
        __asm__ volatile(""); /* no tail call: the entry point's frame names the sample */
    }
}

/* Some allocators build one entry point on another: musl's calloc calls malloc, which comes back through this library.
 * Between these two nothing is counted, so the block is sampled once, and with none of the allocator's frames, which
 * may lack unwind data, on its stack. */
INLINE uint64_t sampler_pause(void)
{
    struct sampler_thread *thread = sampler_thread();
    uint64_t countdown = thread->countdown;
    thread->countdown = UINT64_MAX;
    return countdown;
}

/* The calls within a pause count down from its value, and no gap between samples is anywhere near as long. */
INLINE bool sampler_is_paused(void)
{
    return sampler_thread()->countdown > INT64_MAX;
}

INLINE void sampler_resume_from(uint64_t countdown, void *block, size_t size, uint64_t source)
{
    sampler_thread()->countdown = countdown;
    sampler_count_inline(block, size, source);
}

INLINE void sampler_resume(uint64_t countdown, void *block, size_t size)
{
    sampler_resume_from(countdown, block, size, 0);
}

/* An exception would leave a pause in force. A call that may throw compares this before and after instead. */
INLINE uint64_t sampler_counted_bytes(void)
{
    return sampler_thread()->granted - sampler_thread()->countdown;
}

/* A resize releases the old block only if it succeeds. Call these around it; the second accepts NULL. */
INLINE struct alloc_marker_block *sampler_resize_begin(void *block)
{
    return UNLIKELY(live_table_may_hold((uintptr_t)block)) ? live_table_detach((uintptr_t)block) : NULL;
}

void sampler_resize_end(struct alloc_marker_block *slot, bool released);
