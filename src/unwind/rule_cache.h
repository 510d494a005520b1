/* The chunks of rules that the host has walked through lately. It starts afresh when full. Thread-safe. */
#pragma once

#include "unwind/table.h"

struct rule_cache;

struct rule_cache *rule_cache_new(size_t max_bytes);
void rule_cache_free(struct rule_cache *cache); /* accepts NULL */

/* Forgets what has gone unused, as each new chunk does; see CACHE_AGE_NS. Returns the size of the rest. */
size_t rule_cache_age(struct rule_cache *cache, uint64_t now_ns);

/* Spares the next search at this address a request to the parser. The rows cover its whole chunk. */
void rule_cache_offer(struct rule_cache *cache, struct unwind_table *table, uint64_t address,
                      const struct unwind_rows *rows);

/* The rule at a linked address; RULE_NONE when out of memory. */
struct unwind_rule rule_cache_find(struct rule_cache *cache, struct unwind_table *table, uint64_t address);
