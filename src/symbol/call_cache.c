#include "symbol/call_cache.h"

#include "symbol/call_sites.h"

struct function_key {
    struct elf_identity file;
    uint64_t address;
    uint64_t capacity;
};

struct function_entry {
    struct function_key key;
    uint32_t first_call;
    uint32_t call_count;
};

struct call_cache call_cache_empty(size_t max_bytes)
{
    return (struct call_cache){.functions = HASH_TABLE_OF(struct function_entry, key), .max_bytes = max_bytes};
}

void call_cache_clear(struct call_cache *cache)
{
    hash_table_clear(&cache->functions);
    array_clear(&cache->calls);
}

/* Out of memory, the function is just not remembered. */
static void remember(struct call_cache *cache, struct function_key key, const struct call_site *calls, size_t count)
{
    /* Its arrays double. */
    if (hash_table_bytes(&cache->functions) + array_bytes(&cache->calls) > cache->max_bytes / 2)
        call_cache_clear(cache);
    size_t first = cache->calls.count;
    struct function_entry *entry =
        array_reserve(&cache->calls, first + count) ? hash_table_insert(&cache->functions, &key, NULL) : NULL;
    if (!entry)
        return;
    *entry = (struct function_entry){key, (uint32_t)first, (uint32_t)count};
    for (size_t i = 0; i < count; i++)
        cache->calls.items[cache->calls.count++] = calls[i];
}

ssize_t call_cache_list(struct call_cache *cache, struct elf_file *file, uint64_t address, struct call_site *calls,
                        size_t capacity)
{
    struct function_key key = {elf_file_identity(file), address, capacity};
    const struct function_entry *entry = hash_table_find(&cache->functions, &key);
    if (entry) {
        for (size_t i = 0; i < entry->call_count; i++)
            calls[i] = cache->calls.items[entry->first_call + i];
        return entry->call_count;
    }
    unsigned failed_reads = elf_file_failed_reads(file);
    ssize_t count = call_sites_list(file, address, calls, capacity);
    if (count >= 0 && elf_file_failed_reads(file) == failed_reads)
        remember(cache, key, calls, (size_t)count);
    return count;
}

struct prefetch {
    struct call_cache *cache;
    struct elf_file *file;
    size_t capacity;
    unsigned failed_reads;
};

static void remember_prefetched(void *context, uint64_t address, const struct call_site *calls, size_t count)
{
    const struct prefetch *prefetch = context;
    if (elf_file_failed_reads(prefetch->file) == prefetch->failed_reads)
        remember(prefetch->cache, (struct function_key){elf_file_identity(prefetch->file), address, prefetch->capacity},
                 calls, count);
}

void call_cache_prefetch(struct call_cache *cache, struct elf_file *file, const uint64_t *addresses, size_t count,
                         size_t capacity)
{
    uint64_t missing[CODE_MAX_PREFETCHED];
    size_t missing_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!hash_table_find(&cache->functions,
                             &(struct function_key){elf_file_identity(file), addresses[i], capacity}))
            missing[missing_count++] = addresses[i];
    if (missing_count)
        call_sites_visit(file, missing, missing_count, capacity, remember_prefetched,
                         &(struct prefetch){cache, file, capacity, elf_file_failed_reads(file)});
}
