/* Tells how often OPcache has been emptied. Between two such times nothing in its memory is freed, and it is emptied
 * only while no request runs code from it. The kernel and the host compile this same code.
 *
 * OPcache exports no way to its counters. But it moves PHP's empty string to the start of its own strings, and before
 * those its memory has only this:
 *
 *   the allocator's globals   which point to the list of segments and to the next
 *   the cache's globals       still in the first page
 *   the strings' hash slots   a power of two bytes, which depends on opcache.interned_strings_buffer
 */
#pragma once

#include "runtime/php/layout.h"

enum {
    PHP_ALLOCATOR_SEGMENTS = 0,
    PHP_ALLOCATOR_CACHE = 56,
    PHP_CACHE_RESTARTS = 24, /* one count for each of three causes */
    PHP_FIRST_PAGE_BYTES = 4096,
    PHP_LEAST_SLOT_BITS = 17,
    PHP_MOST_SLOT_BITS = 32,
};

/* The address of the cache's globals, or 0. */
SHARED_INLINE uint64_t php_opcache_find(struct runtime_walk *walk)
{
    uint64_t strings, *words = walk->buffer;
    if (!runtime_read(walk, php_settings_of(walk)->empty_string, &strings, sizeof(strings)))
        return 0;
    for (int bits = PHP_LEAST_SLOT_BITS; bits <= PHP_MOST_SLOT_BITS; bits++) {
        uint64_t start = strings - strings % PHP_FIRST_PAGE_BYTES - (1ULL << bits);
        if (runtime_read(walk, start, words, PHP_ALLOCATOR_CACHE + sizeof(*words)) &&
            words[PHP_ALLOCATOR_SEGMENTS / 8] - start < PHP_FIRST_PAGE_BYTES &&
            words[PHP_ALLOCATOR_CACHE / 8] - start < PHP_FIRST_PAGE_BYTES)
            return words[PHP_ALLOCATOR_CACHE / 8];
    }
    return 0;
}

/* From 1; 0 if it cannot be told. */
SHARED_INLINE uint64_t php_opcache_generation(struct runtime_walk *walk, uint64_t cache)
{
    uint64_t *counts = walk->buffer;
    return cache && runtime_read(walk, cache + PHP_CACHE_RESTARTS, counts, 3 * sizeof(*counts))
               ? 1 + counts[0] + counts[1] + counts[2]
               : 0;
}
