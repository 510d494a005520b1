#include "runtime/name_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/hash_table.h"
#include "base/intern_table.h"

/* All but the first line are numbers among a generation's parts, and so is this itself. */
struct function {
    uint32_t name, file, lines;
    uint32_t first_line;
};

struct entry {
    struct name_key key;
    uint32_t function;
    uint32_t number;
};

struct generation {
    struct hash_table entries;
    struct intern_table parts;
};

/* Some names cannot be read a second time, so what is in use must outlive an eviction: a name moves to the young
 * generation when it is found, and only the old one is ever dropped. */
struct name_cache {
    pthread_mutex_t mutex; /* never held while a target is read, which can stall */
    size_t max_generation_bytes;
    struct generation young, old;
    uint64_t last_realm;
    uint64_t aged_ns;
};

static struct generation empty_generation(void)
{
    return (struct generation){.entries = HASH_TABLE_OF(struct entry, key)};
}

static void clear_generation(struct generation *generation)
{
    hash_table_clear(&generation->entries);
    intern_table_clear(&generation->parts);
}

struct name_cache *name_cache_new(size_t max_bytes)
{
    struct name_cache *cache = malloc(sizeof(*cache));
    if (cache)
        *cache = (struct name_cache){PTHREAD_MUTEX_INITIALIZER, max_bytes / 2,     empty_generation(),
                                     empty_generation(),        UINT64_C(1) << 63, clock_monotonic_ns()};
    return cache;
}

void name_cache_free(struct name_cache *cache)
{
    if (!cache)
        return;
    clear_generation(&cache->young);
    clear_generation(&cache->old);
    pthread_mutex_destroy(&cache->mutex);
    free(cache);
}

uint64_t name_cache_new_realm(struct name_cache *cache)
{
    return __atomic_add_fetch(&cache->last_realm, 1, __ATOMIC_RELAXED);
}

static size_t generation_bytes(const struct generation *generation)
{
    return hash_table_bytes(&generation->entries) + intern_table_bytes(&generation->parts);
}

static void begin_generation(struct name_cache *cache, uint64_t now_ns)
{
    clear_generation(&cache->old);
    cache->old = cache->young;
    cache->young = empty_generation();
    cache->aged_ns = now_ns;
}

void name_cache_age(struct name_cache *cache, uint64_t now_ns)
{
    pthread_mutex_lock(&cache->mutex);
    if (now_ns >= cache->aged_ns + CACHE_AGE_NS)
        begin_generation(cache, now_ns);
    pthread_mutex_unlock(&cache->mutex);
}

static void add(struct name_cache *cache, struct name_key key, const struct cached_name *name, struct line_table table)
{
    struct generation *young = &cache->young;
    struct function function = {intern_table_add(&young->parts, name->function, strlen(name->function)),
                                intern_table_add(&young->parts, name->file, strlen(name->file)),
                                intern_table_add(&young->parts, table.size ? table.bytes : "", table.size),
                                name->first_line};
    bool has_parts = function.name != INTERN_NONE && function.file != INTERN_NONE && function.lines != INTERN_NONE;
    uint32_t number = has_parts ? intern_table_add(&young->parts, &function, sizeof(function)) : INTERN_NONE;
    struct entry *entry = number == INTERN_NONE ? NULL : hash_table_insert(&young->entries, &key, NULL);
    if (entry)
        *entry = (struct entry){key, number, name->number};
    if (generation_bytes(young) > cache->max_generation_bytes)
        begin_generation(cache, clock_monotonic_ns());
}

void name_cache_put_lines(struct name_cache *cache, struct name_key key, const struct cached_name *name,
                          struct line_table table)
{
    name_cache_age(cache, clock_monotonic_ns());
    pthread_mutex_lock(&cache->mutex);
    add(cache, key, name, table);
    pthread_mutex_unlock(&cache->mutex);
}

static bool describe(const struct generation *generation, struct name_key key, struct cached_name *name,
                     struct line_table *table)
{
    const struct entry *entry = hash_table_find(&generation->entries, &key);
    if (!entry)
        return false;
    const struct intern_table *parts = &generation->parts;
    const struct function *function = intern_table_at(parts, entry->function);
    memcpy(name->function, intern_table_at(parts, function->name), intern_table_size(parts, function->name) + 1);
    memcpy(name->file, intern_table_at(parts, function->file), intern_table_size(parts, function->file) + 1);
    name->first_line = function->first_line;
    name->number = entry->number;
    *table = (struct line_table){intern_table_at(parts, function->lines), intern_table_size(parts, function->lines)};
    return true;
}

bool name_cache_find_line(struct name_cache *cache, struct name_key key, line_finder *find_line, const void *position,
                          struct cached_name *name)
{
    struct line_table table;
    pthread_mutex_lock(&cache->mutex);
    bool is_young = describe(&cache->young, key, name, &table);
    bool is_old = !is_young && describe(&cache->old, key, name, &table);
    if (is_young || is_old)
        name->line = find_line ? find_line(name, table, position) : 0;
    if (is_old)
        add(cache, key, name, table);
    pthread_mutex_unlock(&cache->mutex);
    return is_young || is_old;
}
