/* Remembers what addresses were called, so that a steady workload reads no files. It has two generations: when the
 * younger is full the older is dropped, and with it whatever went unused in the meantime. Not thread-safe. */
#pragma once

#include "model/code_source.h"

#define MAX_LINES_PER_ADDRESS 128
/* Bounds what a finder needs for each address, and still shares each pass over a file among many. */
#define LINE_CACHE_MAX_MISSES 4096

struct line_cache;

/* Finds what the cache lacks, with the contract of code_source_ops.describe. */
typedef void line_finder(void *finder_context, const uint64_t *addresses, size_t count, code_visitor *visit,
                         void *context);

struct line_query {
    uint64_t owner; /* equal for all queries that would find the same lines */
    line_finder *find;
    void *finder_context;
    const bool *provisional; /* if not NULL: while this is true, what is found is not kept */
};

struct line_cache *line_cache_new(size_t max_bytes);
void line_cache_free(struct line_cache *cache); /* accepts NULL */
size_t line_cache_bytes(const struct line_cache *cache);

/* Forgets the owners that nobody has asked about, as each query does; see CACHE_AGE_NS. */
void line_cache_age(struct line_cache *cache, uint64_t now_ns);

/* Visits each address once, in no particular order. */
void line_cache_describe(struct line_cache *cache, const struct line_query *query, const uint64_t *addresses,
                         size_t count, code_visitor *visit, void *context);
