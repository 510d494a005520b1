#include "unwind/rule_cache.h"

#include <pthread.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/hash_table.h"

struct chunk {
    struct {
        uint64_t table_id;
        uint64_t start;
    } key;
    struct unwind_block *blocks; /* the last one's limit is the chunk's end */
    uint32_t bytes;
    bool is_used; /* since `aged_ns` */
};

struct rule_cache {
    pthread_mutex_t mutex;
    struct hash_table chunks;
    size_t bytes;
    size_t max_bytes;
    uint64_t aged_ns;
};

struct rule_cache *rule_cache_new(size_t max_bytes)
{
    struct rule_cache *cache = malloc(sizeof(*cache));
    if (cache)
        *cache = (struct rule_cache){PTHREAD_MUTEX_INITIALIZER, HASH_TABLE_OF(struct chunk, key), 0, max_bytes,
                                     clock_monotonic_ns()};
    return cache;
}

static void empty(struct rule_cache *cache)
{
    for (size_t i = 0; i < cache->chunks.count; i++)
        free(((struct chunk *)hash_table_at(&cache->chunks, i))->blocks);
    hash_table_clear(&cache->chunks);
    cache->bytes = 0;
}

void rule_cache_free(struct rule_cache *cache)
{
    if (!cache)
        return;
    empty(cache);
    pthread_mutex_destroy(&cache->mutex);
    free(cache);
}

static void age(struct rule_cache *cache, uint64_t now_ns)
{
    if (now_ns < cache->aged_ns + CACHE_AGE_NS)
        return;
    cache->aged_ns = now_ns;
    for (size_t i = cache->chunks.count; i--;) {
        struct chunk *chunk = hash_table_at(&cache->chunks, i);
        if (chunk->is_used) {
            chunk->is_used = false;
            continue;
        }
        cache->bytes -= chunk->bytes;
        free(chunk->blocks);
        hash_table_remove(&cache->chunks, chunk);
    }
}

size_t rule_cache_age(struct rule_cache *cache, uint64_t now_ns)
{
    pthread_mutex_lock(&cache->mutex);
    age(cache, now_ns);
    size_t bytes = cache->bytes;
    pthread_mutex_unlock(&cache->mutex);
    return bytes;
}

static struct unwind_block *pack_blocks(const struct unwind_rows *rows, uint64_t start, size_t *count)
{
    struct unwind_block *blocks = NULL;
    *count = 0;
    for (uint64_t address = start; address < start + UNWIND_CHUNK_BYTES;) {
        struct unwind_block *grown = rows->is_partial ? NULL : reallocarray(blocks, *count + 1, sizeof(*blocks));
        if (!grown) {
            free(blocks);
            blocks = NULL;
            break;
        }
        blocks = grown;
        address = unwind_rows_pack(rows, address, &blocks[(*count)++]);
    }
    return blocks;
}

/* Without `known_rows`, asks the table. */
static struct chunk *find_chunk(struct rule_cache *cache, struct unwind_table *table, uint64_t start,
                                const struct unwind_rows *known_rows)
{
    struct chunk wanted = {.key = {unwind_table_id(table), start}, .is_used = true};
    struct chunk *chunk = hash_table_find(&cache->chunks, &wanted.key);
    if (chunk) {
        chunk->is_used = true;
        return chunk;
    }
    age(cache, clock_monotonic_ns());
    if (cache->bytes > cache->max_bytes)
        empty(cache);
    size_t count;
    struct unwind_rows rows = {0};
    if (!known_rows) {
        unwind_rows_init(&rows, start, start + UNWIND_CHUNK_BYTES);
        unwind_table_read(table, &rows);
    }
    wanted.blocks = pack_blocks(known_rows ?: &rows, start, &count);
    unwind_rows_clear(&rows);
    chunk = wanted.blocks ? hash_table_insert(&cache->chunks, &wanted.key, NULL) : NULL;
    if (!chunk) {
        free(wanted.blocks);
        return NULL;
    }
    *chunk = wanted;
    chunk->bytes = (uint32_t)(count * sizeof(*chunk->blocks) + 2 * sizeof(*chunk));
    cache->bytes += chunk->bytes;
    return chunk;
}

void rule_cache_offer(struct rule_cache *cache, struct unwind_table *table, uint64_t address,
                      const struct unwind_rows *rows)
{
    pthread_mutex_lock(&cache->mutex);
    find_chunk(cache, table, address - address % UNWIND_CHUNK_BYTES, rows);
    pthread_mutex_unlock(&cache->mutex);
}

struct unwind_rule rule_cache_find(struct rule_cache *cache, struct unwind_table *table, uint64_t address)
{
    uint32_t offset = address % UNWIND_CHUNK_BYTES;
    struct unwind_rule rule = {.kind = RULE_NONE};
    pthread_mutex_lock(&cache->mutex);
    struct chunk *chunk = find_chunk(cache, table, address - offset, NULL);
    if (chunk) {
        const struct unwind_block *block = chunk->blocks;
        while (offset >= block->limit)
            block++;
        rule = *unwind_block_find(block, offset);
    }
    pthread_mutex_unlock(&cache->mutex);
    return rule;
}
