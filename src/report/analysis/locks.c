#include "report/analysis/locks.h"

#include <string.h>

static struct lock_key key_of(const struct catalog *catalog, const struct series *series)
{
    const struct report_context *context = catalog_context(catalog, series->key.context);
    uint32_t name = context->attributes[ATTRIBUTE_LOCK];
    return (struct lock_key){catalog_thread(catalog, context->thread)->key.process, name,
                             name ? 0 : context->attributes[ATTRIBUTE_HOLDER]};
}

static int compare_holders(const void *first, const void *second)
{
    const struct lock_holder *a = first, *b = second;
    return a->delay_ns != b->delay_ns ? (a->delay_ns > b->delay_ns ? -1 : 1) : memcmp(&a->key, &b->key, sizeof(a->key));
}

static void describe(const struct recording *recording, uint32_t delay, struct contended_lock *lock)
{
    struct catalog *catalog = recording->catalog;
    struct tally stacks = TALLY(&catalog->failed);
    lock->waiters = TALLY(&catalog->failed);
    lock->holders = HASH_TABLE_OF(struct lock_holder, key);
    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        if (series->key.type != delay)
            continue;
        struct lock_key key = key_of(catalog, series);
        if (memcmp(&key, &lock->key, sizeof(key)) != 0)
            continue;
        tally_add(&lock->waiters, catalog_stack_owner(catalog, series->key.stack)->key.name, series->value);
        const uint32_t *attributes = catalog_context(catalog, series->key.context)->attributes;
        struct lock_holder *holder =
            hash_table_insert(&lock->holders,
                              (uint32_t[]){attributes[ATTRIBUTE_HOLDER], attributes[ATTRIBUTE_HOLDER_STATE],
                                           attributes[ATTRIBUTE_HOLDER_PID]},
                              NULL);
        catalog->failed |= !holder;
        if (holder)
            holder->delay_ns += series->value;
        if (holder && attributes[ATTRIBUTE_HOLDER_STACK])
            tally_add(&stacks, TALLY_KEY(hash_table_index(&lock->holders, holder), attributes[ATTRIBUTE_HOLDER_STACK]),
                      series->value);
    }
    tally_sort(&stacks);
    for (size_t i = stacks.rows.count; i-- > 0;) {
        struct lock_holder *holder = hash_table_at(&lock->holders, tally_at(&stacks, i)->key >> 32);
        holder->stack = (uint32_t)tally_at(&stacks, i)->key;
    }
    tally_clear(&stacks);
    tally_sort(&lock->waiters);
    if (lock->holders.count)
        qsort(lock->holders.entries, lock->holders.count, sizeof(struct lock_holder), compare_holders);
}

lock_list locks_make(const struct recording *recording, size_t max_count)
{
    struct catalog *catalog = recording->catalog;
    uint32_t delay = catalog_find_type(catalog, "delay");
    struct hash_table keys = HASH_SET_OF(struct lock_key);
    struct tally delays = TALLY(&catalog->failed);
    for (size_t i = 0; i < recording->series.count; i++) {
        const struct series *series = recording_series(recording, i);
        struct lock_key key = key_of(catalog, series);
        if (series->key.type != delay || catalog_process(catalog, key.process)->key.pid == NO_ID)
            continue;
        const void *entry = hash_table_insert(&keys, &key, NULL);
        catalog->failed |= !entry;
        if (entry)
            tally_add(&delays, hash_table_index(&keys, entry), series->value);
    }
    tally_sort(&delays);

    lock_list locks = {0};
    for (size_t i = 0; i < MIN(delays.rows.count, max_count) && !catalog->failed; i++) {
        const struct lock_key *key = hash_table_at(&keys, tally_at(&delays, i)->key);
        if (array_push(&locks, (struct contended_lock){.key = *key, .delay_ns = tally_at(&delays, i)->value}))
            describe(recording, delay, &locks.items[i]);
        else
            catalog->failed = true;
    }
    tally_clear(&delays);
    hash_table_clear(&keys);
    return locks;
}

void locks_clear(lock_list *locks)
{
    for (size_t i = 0; i < locks->count; i++) {
        tally_clear(&locks->items[i].waiters);
        hash_table_clear(&locks->items[i].holders);
    }
    array_clear(locks);
}
