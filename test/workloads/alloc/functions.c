/* alloc_functions: uses each C allocation function from a function of its own, and prints what each allocated. */
#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "blocks.h"

/* Newer than some of the C libraries that this is built for. */
extern void *newer_reallocarray(void *block, size_t count, size_t size) __asm__("reallocarray") __attribute__((weak));
extern void newer_free_sized(void *block, size_t size) __asm__("free_sized") __attribute__((weak));
extern void newer_free_aligned_sized(void *block, size_t alignment, size_t size) __asm__("free_aligned_sized")
    __attribute__((weak));

INLINED void *posix_aligned(size_t size)
{
    void *block;
    REQUIRE(posix_memalign(&block, 256, size) == 0);
    return aligned_to(256, block);
}

INLINED void *zeroed(size_t size)
{
    char *block = checked(calloc(size / 8, 8));
    REQUIRE(block[0] == 0 && block[size - 1] == 0);
    return memset(block, 1, size);
}

EXERCISE(use_malloc, malloc(size), free(block))
EXERCISE(use_calloc, zeroed(size), free(block))
EXERCISE(use_realloc_of_null, realloc(escape(NULL), size), free(realloc(block, 0)))
EXERCISE(use_reallocarray, newer_reallocarray(NULL, size / 8, 8), free(block))
EXERCISE(use_posix_memalign, posix_aligned(size), free(block))
EXERCISE(use_aligned_alloc, aligned_to(64, aligned_alloc(64, size)), free(block))
EXERCISE(use_memalign, aligned_to(128, memalign(128, size)), free(block))
EXERCISE(use_valloc, aligned_to(4096, valloc(size)), free(block))
EXERCISE(use_free_sized, malloc(size), newer_free_sized(block, size))
EXERCISE(use_free_aligned_sized, aligned_alloc(64, size), newer_free_aligned_sized(block, 64, size))

/* Each step is an allocation of the new size, whether or not the block moves. */
static NAMED struct usage use_realloc(void)
{
    static const size_t sizes[] = {20, 24, 5000, 4000, 600 * KIB, 900 * KIB, 100};
    struct usage usage = {.live_objects = 1};
    char *block = NULL;
    for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
        block = checked(realloc(block, sizes[i]));
        REQUIRE(i == 0 || block[0] == 'q');
        block[0] = 'q';
        usage.objects++;
        usage.bytes += sizes[i];
        usage.live_bytes = sizes[i];
    }
    return usage;
}

#define REQUIRE_REFUSED(call) REQUIRE((errno = 0, !escape(call) && errno == ENOMEM))

/* A refused call counts nothing, and a block that could not grow stays live until it is freed. */
static NAMED struct usage use_refused_calls(void)
{
    void *kept = checked(malloc(1000)), *freed = checked(malloc(500)), *unset = NULL;
    REQUIRE_REFUSED(malloc(impossible_size()));
    REQUIRE_REFUSED(calloc(impossible_size(), 1));
    REQUIRE(!escape(calloc(impossible_size() + 2, 4)));
    REQUIRE_REFUSED(realloc(escape(kept), impossible_size()));
    REQUIRE_REFUSED(realloc(escape(freed), impossible_size()));
    if (newer_reallocarray)
        REQUIRE_REFUSED(newer_reallocarray(kept, impossible_size() + 2, 4));
    REQUIRE(posix_memalign(&unset, 3, 100) == EINVAL);
    free(freed);
    free(escape(NULL));
    return (struct usage){.objects = 2, .bytes = 1500, .live_objects = 1, .live_bytes = 1000};
}

int main(void)
{
    print_figure("status", &sampler_state ? sampler_state.status : 0);
    PRINT_USAGE(use_malloc);
    PRINT_USAGE(use_calloc);
    PRINT_USAGE(use_realloc_of_null);
    PRINT_USAGE(use_realloc);
    PRINT_USAGE(use_posix_memalign);
    PRINT_USAGE(use_aligned_alloc);
    PRINT_USAGE(use_memalign);
    PRINT_USAGE(use_valloc);
    PRINT_USAGE(use_refused_calls);
    if (newer_reallocarray)
        PRINT_USAGE(use_reallocarray);
    if (newer_free_sized) {
        PRINT_USAGE(use_free_sized);
        PRINT_USAGE(use_free_aligned_sized);
    }
    return 0;
}
