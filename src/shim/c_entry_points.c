/* The C allocation functions. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "shim/next_allocator.h"
#include "shim/sampler.h"

/* The C library's headers give the parameters reserved names. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* Only for a function that the allocator lacks, to which an injection routes no call. */
static void *out_of_memory(void)
{
#ifndef SHIM_INJECTED
    errno = ENOMEM;
#endif
    return NULL;
}

EXPORTED void *malloc(size_t size)
{
    if (LIKELY(sampler_skip(size)))
        return NEXT_FOUND(malloc)(size);
    void *block = NEXT(malloc)(size);
    sampler_count(block, size, __builtin_return_address(0), 0);
    return block;
}

/* Apart, so that free itself needs no stack frame. */
__attribute__((noinline)) static void release_and_free(void *block)
{
    sampler_release(block);
    NEXT_FOUND(free)(block);
}

EXPORTED void free(void *block)
{
    if (UNLIKELY(live_table_may_hold((uintptr_t)block)))
        release_and_free(block);
    else
        NEXT_FOUND(free)(block);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    uint64_t countdown = sampler_pause();
    void *block = NEXT(calloc)(count, size);
    sampler_resume(countdown, block, count * size);
    return block;
}

EXPORTED void *realloc(void *old_block, size_t size)
{
    uint64_t countdown = sampler_pause();
    struct alloc_marker_block *slot = sampler_resize_begin(old_block);
    void *block = NEXT(realloc)(old_block, size);
    if (UNLIKELY(slot))
        sampler_resize_end(slot, block || !size);
    sampler_resume(countdown, block, size);
    return block;
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    uint64_t countdown = sampler_pause();
    int error = NEXT(posix_memalign)(block, alignment, size);
    sampler_resume(countdown, error ? NULL : *block, size);
    return error;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    uint64_t countdown = sampler_pause();
    void *block = NEXT(aligned_alloc)(alignment, size);
    sampler_resume(countdown, block, size);
    return block;
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    uint64_t countdown = sampler_pause();
    void *block = NEXT(memalign)(alignment, size);
    sampler_resume(countdown, block, size);
    return block;
}

EXPORTED void *valloc(size_t size)
{
    uint64_t countdown = sampler_pause();
    void *block = NEXT(valloc)(size);
    sampler_resume(countdown, block, size);
    return block;
}

/* musl has none. */
EXPORTED void *pvalloc(size_t size)
{
    uint64_t countdown = sampler_pause();
    void *block = NEXT(pvalloc) ? NEXT_FOUND(pvalloc)(size) : out_of_memory();
    sampler_resume(countdown, block, size);
    return block;
}

/* The last three are newer than many allocators. Where the program has its own realloc and free, its blocks must reach
 * those and not the next library's, so these call them by name. */

EXPORTED void *reallocarray(void *block, size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? out_of_memory() : realloc(block, bytes);
}

EXPORTED void free_sized(void *block, size_t size);
void free_sized(void *block, size_t size __attribute__((unused)))
{
    free(block);
}

EXPORTED void free_aligned_sized(void *block, size_t alignment, size_t size);
void free_aligned_sized(void *block, size_t alignment __attribute__((unused)), size_t size __attribute__((unused)))
{
    free(block);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
