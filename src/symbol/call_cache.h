/* Remembers the calls of functions, so that a steady workload asks the parser nothing. It starts afresh when it is
 * full. Not thread-safe. */
#pragma once

#include <sys/types.h>

#include "base/array.h"
#include "base/hash_table.h"
#include "elf/elf_file.h"
#include "model/code_source.h"

struct call_cache {
    struct hash_table functions;
    ARRAY_OF(struct call_site) calls;
    size_t max_bytes;
};

struct call_cache call_cache_empty(size_t max_bytes);
void call_cache_clear(struct call_cache *cache);

/* As call_sites_list. */
ssize_t call_cache_list(struct call_cache *cache, struct elf_file *file, uint64_t address, struct call_site *calls,
                        size_t capacity);

/* As code_source_ops.prefetch_calls. */
void call_cache_prefetch(struct call_cache *cache, struct elf_file *file, const uint64_t *addresses, size_t count,
                         size_t capacity);
