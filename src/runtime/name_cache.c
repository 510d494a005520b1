#include "runtime/name_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash_table.h"
#include "base/intern_table.h"

struct entry {
    struct name_key key;
    uint32_t function, file; /* among the generation's texts */
    uint32_t number;
};

struct generation {
    struct hash_table entries;
    struct intern_table texts;
};

/* Some names cannot be read a second time, so what is in use must outlive an eviction: a name moves to the young
 * generation when it is found, and only the old one is ever dropped. */
struct name_cache {
    pthread_mutex_t mutex;
    size_t max_generation_bytes;
    struct generation young, old;
    uint64_t last_realm;
};

static struct generation empty_generation(void)
{
    return (struct generation){.entries = HASH_TABLE_OF(struct entry, key)};
}

static void clear_generation(struct generation *generation)
{
    hash_table_clear(&generation->entries);
    intern_table_clear(&generation->texts);
}

struct name_cache *name_cache_new(size_t max_bytes)
{
    struct name_cache *cache = malloc(sizeof(*cache));
    if (cache)
        *cache = (struct name_cache){PTHREAD_MUTEX_INITIALIZER, max_bytes / 2, empty_generation(), empty_generation(),
                                     UINT64_C(1) << 63};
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

void name_cache_put(struct name_cache *cache, struct name_key key, const struct cached_name *name)
{
    struct generation *young = &cache->young;
    pthread_mutex_lock(&cache->mutex);
    if (hash_table_bytes(&young->entries) + intern_table_bytes(&young->texts) > cache->max_generation_bytes) {
        clear_generation(&cache->old);
        cache->old = *young;
        *young = empty_generation();
    }
    struct entry made = {key, intern_table_add(&young->texts, name->function, strlen(name->function)),
                         intern_table_add(&young->texts, name->file, strlen(name->file)), name->number};
    struct entry *entry = made.function != INTERN_NONE && made.file != INTERN_NONE
                              ? hash_table_insert(&young->entries, &key, NULL)
                              : NULL;
    if (entry)
        *entry = made;
    pthread_mutex_unlock(&cache->mutex);
}

static bool describe(const struct generation *generation, struct name_key key, struct cached_name *name)
{
    const struct entry *entry = hash_table_find(&generation->entries, &key);
    if (!entry)
        return false;
    const struct intern_table *texts = &generation->texts;
    memcpy(name->function, intern_table_at(texts, entry->function), intern_table_size(texts, entry->function) + 1);
    memcpy(name->file, intern_table_at(texts, entry->file), intern_table_size(texts, entry->file) + 1);
    name->number = entry->number;
    return true;
}

bool name_cache_find(struct name_cache *cache, struct name_key key, struct cached_name *name)
{
    pthread_mutex_lock(&cache->mutex);
    bool is_young = describe(&cache->young, key, name);
    bool is_old = !is_young && describe(&cache->old, key, name);
    pthread_mutex_unlock(&cache->mutex);
    if (is_old)
        name_cache_put(cache, key, name);
    return is_young || is_old;
}
