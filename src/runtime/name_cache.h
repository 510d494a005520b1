/* The names and lines that a runtime has read of its functions, for all of its programs together. A function is kept
 * once, however many have loaded it. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "runtime/runtime_symbols.h"

struct name_cache;

struct name_key {
    uint64_t realm; /* within which an id means one function */
    uint64_t id;
};

struct cached_name {
    char function[RUNTIME_NAME_MAX_BYTES];
    char file[RUNTIME_NAME_MAX_BYTES];
    uint32_t first_line;
    uint32_t number; /* the runtime's own, which may differ between the keys of one function */
    uint32_t line;   /* not kept: see name_cache_find_line */
};

/* A function's table of lines, in its runtime's format. */
struct line_table {
    const void *bytes; /* aligned for any integer */
    size_t size;
};

/* Runs under the cache's lock. */
typedef uint32_t line_finder(const struct cached_name *name, struct line_table table, const void *position);

struct name_cache *name_cache_new(size_t max_bytes);
void name_cache_free(struct name_cache *cache); /* accepts NULL */

/* Unlike all earlier ones, and with the highest bit set. */
uint64_t name_cache_new_realm(struct name_cache *cache);

/* Forgets what has gone unused; see CACHE_AGE_NS. Each put does this. */
void name_cache_age(struct name_cache *cache, uint64_t now_ns);

void name_cache_put_lines(struct name_cache *cache, struct name_key key, const struct cached_name *name,
                          struct line_table table);
/* The name's line is what `find_line` gives for the position, or 0 if that is NULL. */
bool name_cache_find_line(struct name_cache *cache, struct name_key key, line_finder *find_line, const void *position,
                          struct cached_name *name);

static inline void name_cache_put(struct name_cache *cache, struct name_key key, const struct cached_name *name)
{
    name_cache_put_lines(cache, key, name, (struct line_table){0});
}

static inline bool name_cache_find(struct name_cache *cache, struct name_key key, struct cached_name *name)
{
    return name_cache_find_line(cache, key, NULL, NULL, name);
}
