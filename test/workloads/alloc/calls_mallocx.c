/* alloc_calls_mallocx: refers to jemalloc's own way to allocate, which must be preloaded. */
#include "alloc/blocks.h"

extern void *mallocx(size_t size, int flags) __attribute__((weak));

int main(void)
{
    REQUIRE(mallocx);
    checked(mallocx(MIB, 0));
    return 0;
}
