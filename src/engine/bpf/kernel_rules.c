#include "engine/bpf/kernel_rules.h"

#include <bpf/bpf.h>
#include <pthread.h>

#include "engine/bpf/eviction.h"
#include "engine/bpf/hashed_rule.h"

/* How much code around a miss is loaded with it. Most of a small file is soon hot, and little of a large one. */
#define SMALL_FILE_BYTES (4 * MIB)
#define SMALL_FILE_SPAN (32 * KIB)
#define LARGE_FILE_SPAN UNWIND_CHUNK_BYTES

struct loaded_chunk {
    struct block_key key; /* of its first part */
    uint64_t order;
    uint32_t parts;
};

struct kernel_rules {
    const struct loaded_object *loaded;
    struct profiler_counters *counters;
    pthread_mutex_t mutex;
    struct hash_table chunks;
    size_t blocks;
    struct eviction eviction;
};

static void unload(struct kernel_rules *rules, struct loaded_chunk *chunk)
{
    for (struct block_key key = chunk->key; key.part < chunk->parts; key.part++)
        bpf_map_delete_elem(MAP_FD(rules->loaded, unwind_blocks), &key);
    rules->blocks -= chunk->parts;
    hash_table_remove(&rules->chunks, chunk);
}

static bool lacks_room(const void *context)
{
    const struct kernel_rules *rules = context;
    return rules->blocks + MAX_BLOCK_PARTS > rules->loaded->max_unwind_blocks;
}

static void evict(void *context, void *entry)
{
    struct kernel_rules *rules = context;
    struct loaded_chunk *chunk = entry;
    counter_add(rules->counters, unwind_evictions, chunk->parts);
    unload(rules, chunk);
}

struct kernel_rules *kernel_rules_new(const struct loaded_object *loaded, struct profiler_counters *counters)
{
    struct kernel_rules *rules = malloc(sizeof(*rules));
    if (rules) {
        *rules = (struct kernel_rules){.loaded = loaded,
                                       .counters = counters,
                                       .mutex = PTHREAD_MUTEX_INITIALIZER,
                                       .chunks = HASH_TABLE_OF(struct loaded_chunk, key),
                                       .eviction = {.order_offset = offsetof(struct loaded_chunk, order),
                                                    .lacks_room = lacks_room,
                                                    .evict = evict}};
    }
    return rules;
}

void kernel_rules_free(struct kernel_rules *rules)
{
    if (!rules)
        return;
    hash_table_clear(&rules->chunks);
    pthread_mutex_destroy(&rules->mutex);
    free(rules);
}

static void load_chunk(struct kernel_rules *rules, const struct unwind_rows *rows, struct block_key key)
{
    if (hash_table_find(&rules->chunks, &key))
        return;
    struct loaded_chunk *chunk = eviction_admit(&rules->eviction, &rules->chunks, &key, rules);
    if (!chunk)
        return;
    struct unwind_block block = {0};
    for (uint64_t address = key.chunk << UNWIND_CHUNK_SHIFT;
         block.limit < UNWIND_CHUNK_BYTES && key.part < MAX_BLOCK_PARTS; key.part++) {
        address = unwind_rows_pack(rows, address, &block);
        if (bpf_map_update_elem(MAP_FD(rules->loaded, unwind_blocks), &key, &block, BPF_ANY) < 0) {
            unload(rules, chunk);
            return;
        }
        chunk->parts++;
        rules->blocks++;
    }
}

void kernel_rules_load(struct kernel_rules *rules, const struct module *module, uint64_t address,
                       struct rule_cache *host_cache)
{
    struct block_key key = {.chunk = address >> UNWIND_CHUNK_SHIFT, .table_id = unwind_table_id(module->table)};
    pthread_mutex_lock(&rules->mutex);
    bool is_loaded = hash_table_find(&rules->chunks, &key);
    pthread_mutex_unlock(&rules->mutex);
    if (is_loaded)
        return;

    struct elf_range code = elf_file_code(module->file);
    uint64_t span = code.size <= SMALL_FILE_BYTES ? SMALL_FILE_SPAN : LARGE_FILE_SPAN;
    uint64_t start = MAX(address / span * span, MIN(code.address, address));
    uint64_t last = MIN(address | (span - 1), MAX(code.address + code.size, address));
    struct unwind_rows rows;
    unwind_rows_init(&rows, start & ~(uint64_t)(UNWIND_CHUNK_BYTES - 1), (last | (UNWIND_CHUNK_BYTES - 1)) + 1);
    unwind_table_read(module->table, &rows);

    pthread_mutex_lock(&rules->mutex);
    for (key.chunk = start >> UNWIND_CHUNK_SHIFT;
         rows.list.count && !rows.is_partial && key.chunk <= last >> UNWIND_CHUNK_SHIFT; key.chunk++)
        load_chunk(rules, &rows, key);
    pthread_mutex_unlock(&rules->mutex);
    if (rows.list.count)
        rule_cache_offer(host_cache, module->table, address, &rows);
    unwind_rows_clear(&rows);
}

void kernel_rules_learn(struct kernel_rules *rules, uint32_t pid, uint64_t address, uint64_t code,
                        const struct unwind_rule *rule)
{
    uint64_t key = hashed_rule_key(pid, address);
    uint32_t slot = hashed_rule_slot(key);
    struct hashed_rule entry = {.address = address, .rule = *rule};
    entry.checksum = hashed_rule_checksum(hash_mix(key, code), &entry);
    bpf_map_update_elem(MAP_FD(rules->loaded, learned_rules), &slot, &entry, BPF_ANY);
}

void kernel_rules_forget(struct kernel_rules *rules, const struct module *module)
{
    uint32_t table_id = unwind_table_id(module->table);
    pthread_mutex_lock(&rules->mutex);
    for (size_t i = rules->chunks.count; i--;) {
        struct loaded_chunk *chunk = hash_table_at(&rules->chunks, i);
        if (chunk->key.table_id == table_id)
            unload(rules, chunk);
    }
    pthread_mutex_unlock(&rules->mutex);
}
