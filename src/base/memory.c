#include "base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"

#define BLOCK_BYTES MIB
#define BLOCK_COUNT 24

/* Once a large block has been freed, as when BPF programs load, glibc keeps twice its size resident at the top of each
 * thread's arena, where malloc_trim does not look. Allocating that stretch, untouched, gives the right to drop it. */
void memory_release_freed(void)
{
    uintptr_t page_mask = (uintptr_t)getpagesize() - 1;
    void *blocks[BLOCK_COUNT];
    for (size_t i = 0; i < BLOCK_COUNT; i++) {
        blocks[i] = malloc(BLOCK_BYTES);
        uintptr_t start = ((uintptr_t)blocks[i] + page_mask) & ~page_mask;
        uintptr_t end = ((uintptr_t)blocks[i] + BLOCK_BYTES) & ~page_mask;
        if (blocks[i])
            madvise((void *)start, end - start, MADV_DONTNEED);
    }
    for (size_t i = 0; i < BLOCK_COUNT; i++)
        free(blocks[i]);
    malloc_trim(0);
}
