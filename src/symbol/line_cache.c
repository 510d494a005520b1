#include "symbol/line_cache.h"

#include <string.h>
#include <xxhash.h>

#include "base/budget.h"
#include "base/clock.h"
#include "base/hash_table.h"
#include "base/macros.h"
#include "symbol/string_pool.h"

struct address_key {
    uint64_t owner;
    uint64_t address;
};

struct address_entry {
    struct address_key key;
    uint32_t first_line;
    uint32_t line_count;
};

struct string_entry {
    uint32_t hash;
    uint32_t number;
};

struct stored_line {
    uint32_t function;
    uint32_t system_name;
    uint32_t file;
    uint32_t line;
    uint32_t start_line;
};

struct generation {
    struct hash_table addresses;
    struct hash_table known_strings;
    struct string_pool strings;
    ARRAY_OF(struct stored_line) lines;
};

struct line_cache {
    size_t max_bytes;
    struct generation young;
    struct generation old;
    struct hash_table asked_owners; /* since `aged_ns` */
    uint64_t aged_ns;
    uint64_t missed_addresses[LINE_CACHE_MAX_MISSES];
    size_t missed_indexes[LINE_CACHE_MAX_MISSES];
};

struct request {
    struct line_cache *cache;
    const struct line_query *query;
    code_visitor *visit;
    void *context;
};

static struct generation generation_empty(void)
{
    return (struct generation){.addresses = HASH_TABLE_OF(struct address_entry, key),
                               .known_strings = HASH_TABLE_OF(struct string_entry, hash)};
}

static void generation_clear(struct generation *generation)
{
    hash_table_clear(&generation->addresses);
    hash_table_clear(&generation->known_strings);
    string_pool_clear(&generation->strings);
    array_clear(&generation->lines);
}

static size_t generation_bytes(const struct generation *generation)
{
    return hash_table_bytes(&generation->addresses) + hash_table_bytes(&generation->known_strings) +
           array_bytes(&generation->strings.text) + array_bytes(&generation->lines);
}

static bool store_string(struct generation *generation, const char *text, uint32_t *number)
{
    *number = STRING_NONE;
    if (!text)
        return true;
    size_t length = strlen(text);
    uint32_t hash = (uint32_t)XXH3_64bits(text, length);
    struct string_entry *entry = hash_table_insert(&generation->known_strings, &hash, NULL);
    if (!entry)
        return false;
    if (entry->number == STRING_NONE || strcmp(string_pool_get(&generation->strings, entry->number), text) != 0)
        entry->number = string_pool_add(&generation->strings, text, length);
    *number = entry->number;
    return *number != STRING_NONE;
}

/* Out of memory, the address is just not remembered. */
static void store(struct generation *generation, struct address_key key, const struct code_line *lines, size_t count)
{
    size_t first = generation->lines.count;
    for (size_t i = 0; i < count; i++) {
        struct stored_line line = {.line = lines[i].line, .start_line = lines[i].start_line};
        if (!store_string(generation, lines[i].function, &line.function) ||
            !store_string(generation, lines[i].system_name, &line.system_name) ||
            !store_string(generation, lines[i].file, &line.file) || !array_push(&generation->lines, line))
            return;
    }
    struct address_entry *entry = hash_table_insert(&generation->addresses, &key, NULL);
    if (entry)
        *entry = (struct address_entry){key, (uint32_t)first, (uint32_t)count};
}

static size_t load(const struct generation *generation, struct address_key key, struct code_line *lines)
{
    const struct address_entry *entry = hash_table_find(&generation->addresses, &key);
    if (!entry || !generation->lines.items)
        return 0;
    const struct string_pool *strings = &generation->strings;
    for (size_t i = 0; i < entry->line_count; i++) {
        const struct stored_line *line = &generation->lines.items[entry->first_line + i];
        lines[i] =
            (struct code_line){string_pool_get(strings, line->function), string_pool_get(strings, line->system_name),
                               string_pool_get(strings, line->file), line->line, line->start_line};
    }
    return entry->line_count;
}

static void remember(struct line_cache *cache, struct address_key key, const struct code_line *lines, size_t count)
{
    store(&cache->young, key, lines, MIN(count, MAX_LINES_PER_ADDRESS));
    /* Its arrays grow in steps, so a generation ends somewhat before its half of the budget. */
    if (generation_bytes(&cache->young) < cache->max_bytes * 2 / 5)
        return;
    generation_clear(&cache->old);
    cache->old = cache->young;
    cache->young = generation_empty();
}

struct line_cache *line_cache_new(size_t max_bytes)
{
    struct line_cache *cache = malloc(sizeof(*cache));
    if (cache) {
        cache->max_bytes = max_bytes;
        cache->young = cache->old = generation_empty();
        cache->asked_owners = HASH_SET_OF(uint64_t);
        cache->aged_ns = clock_monotonic_ns();
    }
    return cache;
}

void line_cache_free(struct line_cache *cache)
{
    if (!cache)
        return;
    generation_clear(&cache->young);
    generation_clear(&cache->old);
    hash_table_clear(&cache->asked_owners);
    free(cache);
}

size_t line_cache_bytes(const struct line_cache *cache)
{
    return generation_bytes(&cache->young) + generation_bytes(&cache->old);
}

static void keep_only(struct generation *generation, const struct hash_table *owners)
{
    bool has_others = false;
    for (size_t i = 0; i < generation->addresses.count && !has_others; i++)
        has_others = !hash_table_find(owners, &((struct address_key *)hash_table_at(&generation->addresses, i))->owner);
    if (!has_others)
        return;
    struct generation kept = generation_empty();
    for (size_t i = 0; i < generation->addresses.count; i++) {
        const struct address_key *key = hash_table_at(&generation->addresses, i);
        struct code_line lines[MAX_LINES_PER_ADDRESS];
        if (hash_table_find(owners, &key->owner))
            store(&kept, *key, lines, load(generation, *key, lines));
    }
    generation_clear(generation);
    *generation = kept;
}

/* By owner, since a rare address of a program that still runs is dear to find again. */
void line_cache_age(struct line_cache *cache, uint64_t now_ns)
{
    if (now_ns < cache->aged_ns + CACHE_AGE_NS)
        return;
    cache->aged_ns = now_ns;
    keep_only(&cache->young, &cache->asked_owners);
    keep_only(&cache->old, &cache->asked_owners);
    hash_table_clear(&cache->asked_owners);
}

static bool visit_cached(const struct request *request, uint64_t address, size_t index)
{
    struct address_key key = {request->query->owner, address};
    struct code_line lines[MAX_LINES_PER_ADDRESS];
    size_t young_count = load(&request->cache->young, key, lines);
    size_t count = young_count ? young_count : load(&request->cache->old, key, lines);
    if (!count)
        return false;
    request->visit(request->context, index, lines, count);
    if (!young_count)
        remember(request->cache, key, lines, count);
    return true;
}

static void visit_found(void *context, size_t miss, const struct code_line *lines, size_t count)
{
    const struct request *request = context;
    struct line_cache *cache = request->cache;
    request->visit(request->context, cache->missed_indexes[miss], lines, count);
    if (!request->query->provisional || !*request->query->provisional)
        remember(cache, (struct address_key){request->query->owner, cache->missed_addresses[miss]}, lines, count);
}

void line_cache_describe(struct line_cache *cache, const struct line_query *query, const uint64_t *addresses,
                         size_t count, code_visitor *visit, void *context)
{
    struct request request = {cache, query, visit, context};
    hash_table_insert(&cache->asked_owners, &query->owner, NULL);
    line_cache_age(cache, clock_monotonic_ns());
    for (size_t next = 0; next < count;) {
        size_t misses = 0;
        for (; next < count && misses < LINE_CACHE_MAX_MISSES; next++) {
            if (!visit_cached(&request, addresses[next], next)) {
                cache->missed_addresses[misses] = addresses[next];
                cache->missed_indexes[misses++] = next;
            }
        }
        if (misses)
            query->find(query->finder_context, cache->missed_addresses, misses, visit_found, &request);
    }
}
