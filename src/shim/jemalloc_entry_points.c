/* Those of jemalloc's own functions that can release a block from malloc, which would otherwise stay in the live table.
 * mallocx, nallocx and mallctl are left out on purpose: programs take a weak reference to one of them as proof that
 * jemalloc is there, and the loader binds that before this library can withdraw anything. A program that finds one of
 * these three in the same way gets a function that works on any allocator. */
#include <stdlib.h>

#include "shim/next_allocator.h"
#include "shim/sampler.h"

EXPORTED void *rallocx(void *old_block, size_t size, int flags);
EXPORTED void dallocx(void *block, int flags);
EXPORTED void sdallocx(void *block, size_t size, int flags);

void *rallocx(void *old_block, size_t size, int flags)
{
    if (!NEXT(rallocx))
        return flags ? NULL : realloc(old_block, size);
    uint64_t countdown = sampler_pause();
    struct alloc_marker_block *slot = sampler_resize_begin(old_block);
    void *block = NEXT_FOUND(rallocx)(old_block, size, flags);
    sampler_resize_end(slot, block);
    sampler_resume(countdown, block, size);
    return block;
}

void dallocx(void *block, int flags)
{
    sampler_release_if_sampled(block);
    if (NEXT(dallocx))
        NEXT_FOUND(dallocx)(block, flags);
    else
        free(block);
}

void sdallocx(void *block, size_t size, int flags)
{
    sampler_release_if_sampled(block);
    if (NEXT(sdallocx))
        NEXT_FOUND(sdallocx)(block, size, flags);
    else
        free(block);
}
