/* Picks entries at random from a hash table in a target's memory, which is where a runtime lists its tasks. */
#pragma once

#include "process/memory_cache.h"
#include "runtime/task_reading.h"

/* Which slots of a large table have changed lately. Among 100,000 tasks that wait for work, chance would seldom pick
 * one of the few that serve requests; but those are in such slots. All zeros is empty. */
struct task_table_history {
    struct slot_history {
        uint8_t digest;     /* 0 for an empty slot */
        uint8_t recent_for; /* this many more readings */
    } * slots;
    size_t slot_count;
    size_t recent_count;
};

void task_table_history_clear(struct task_table_history *history);

struct task_table {
    uint64_t address;
    size_t slot_count;
    size_t slot_bytes;                  /* 4, 8 or 16. An empty slot begins with a zero of up to 8 bytes */
    size_t entry_count;                 /* only the cost and the noise depend on it */
    struct task_table_history *history; /* or NULL */
};

/* `weight` is 1 over the chance that the slot was picked. */
typedef void task_slot_visitor(void *context, size_t slot, double weight);

/* Visits the full slots among a random part of all, about `quota` of them. Each was full just before its visit, so
 * short-lived tasks are not lost however long the whole takes. False if the table is unreadable or time is up. */
bool task_table_sample(struct task_reading *reading, struct memory_cache *pages, const struct task_table *table,
                       size_t quota, task_slot_visitor *visit, void *context);
