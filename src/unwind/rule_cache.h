/* The chunks of rules that the host has walked through lately. It starts afresh when full. Thread-safe. */
#pragma once

#include "unwind/table.h"

struct rule_cache;

struct rule_cache *rule_cache_new(size_t max_bytes);
void rule_cache_free(struct rule_cache *cache); /* accepts NULL */

/* The rule at a linked address; RULE_NONE when out of memory. */
struct unwind_rule rule_cache_find(struct rule_cache *cache, struct unwind_table *table, uint64_t address);
