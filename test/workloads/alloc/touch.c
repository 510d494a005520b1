/* alloc_touch: after a line on standard input, touches fresh pages from two functions, and prints the bytes of each.
 * With OWN_ALLOCATOR, the executable has its own malloc. */
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "blocks.h"

#ifdef OWN_ALLOCATOR
NAMED void *malloc(size_t size)
{
    size_t *header = mmap(NULL, size + 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(header != MAP_FAILED);
    *header = size;
    return header + 2;
}

NAMED void free(void *block)
{
    if (block)
        munmap((size_t *)block - 2, ((size_t *)block)[-2] + 16);
}

NAMED void *calloc(size_t count, size_t size)
{
    return escape(malloc(count * size));
}

NAMED void *realloc(void *block, size_t size)
{
    void *moved = malloc(size);
    size_t old_size = block ? ((size_t *)block)[-2] : 0;
    if (old_size)
        memcpy(moved, block, old_size < size ? old_size : size);
    free(block);
    return moved;
}
#endif

/* Large enough that every allocator maps it afresh. */
#define BLOCK_BYTES (64 * MIB)

INLINED uint64_t touch_blocks(int count)
{
    size_t page_bytes = sysconf(_SC_PAGESIZE);
    for (int i = 0; i < count; i++) {
        volatile char *block = checked(malloc(BLOCK_BYTES));
        for (size_t offset = 0; offset < BLOCK_BYTES; offset += page_bytes)
            block[offset] = 1;
        free((void *)block);
    }
    return count * BLOCK_BYTES;
}

static NAMED uint64_t touch_more(void)
{
    return touch_blocks(4);
}

static NAMED uint64_t touch_less(void)
{
    return touch_blocks(2);
}

int main(void)
{
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* one fault for each page, whatever the host's setting */
    print_figure("status", &sampler_state ? sampler_state.status : 0);
    wait_for_go();
    print_figure("touch_more", touch_more());
    print_figure("touch_less", touch_less());
    return 0;
}
