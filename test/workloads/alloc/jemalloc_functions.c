/* alloc_jemalloc_functions: uses whichever of jemalloc's own functions it finds, as portable programs do. */
#include "blocks.h"

extern void *mallocx(size_t size, int flags) __attribute__((weak));
extern size_t nallocx(size_t size, int flags) __attribute__((weak));
extern void *rallocx(void *block, size_t size, int flags) __attribute__((weak));
extern void dallocx(void *block, int flags) __attribute__((weak));
extern void sdallocx(void *block, size_t size, int flags) __attribute__((weak));

EXERCISE(use_dallocx, malloc(size), dallocx(block, 0))
EXERCISE(use_sdallocx, malloc(size), sdallocx(block, size, 0))

static NAMED struct usage use_rallocx(void)
{
    void *block = checked(rallocx(checked(malloc(100)), 50000, 0));
    REQUIRE(!rallocx(block, impossible_size(), 0));
    return (struct usage){.objects = 2, .bytes = 50100, .live_objects = 1, .live_bytes = 50000};
}

int main(void)
{
    print_figure("found_jemalloc", mallocx || nallocx);
    if (dallocx)
        PRINT_USAGE(use_dallocx);
    if (sdallocx)
        PRINT_USAGE(use_sdallocx);
    if (rallocx)
        PRINT_USAGE(use_rallocx);
    return 0;
}
