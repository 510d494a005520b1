/* The names that a runtime has read of its functions, for all of its programs together. Equal texts are kept once.
 * Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NAME_CACHE_TEXT_BYTES 520

struct name_cache;

struct name_key {
    uint64_t realm; /* within which an id means one function */
    uint64_t id;
};

struct cached_name {
    char function[NAME_CACHE_TEXT_BYTES];
    char file[NAME_CACHE_TEXT_BYTES];
    uint32_t number; /* the runtime's own */
};

struct name_cache *name_cache_new(size_t max_bytes);
void name_cache_free(struct name_cache *cache); /* accepts NULL */

/* Unlike all earlier ones, and with the highest bit set. */
uint64_t name_cache_new_realm(struct name_cache *cache);

void name_cache_put(struct name_cache *cache, struct name_key key, const struct cached_name *name);
bool name_cache_find(struct name_cache *cache, struct name_key key, struct cached_name *name);
