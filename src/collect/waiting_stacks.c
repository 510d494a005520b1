#include "collect/waiting_stacks.h"

struct waiting_thread {
    uint64_t thread_serial;
    uint64_t start_ns;
    struct sample_key key;
    bool used;
};

struct waiting_stacks {
    struct hash_table threads;
    struct sample_set *store;
    size_t max_bytes;
    bool has_garbage;
};

struct waiting_stacks *waiting_stacks_new(size_t max_bytes)
{
    struct waiting_stacks *stacks = malloc(sizeof(*stacks));
    if (!stacks)
        return NULL;
    *stacks = (struct waiting_stacks){HASH_TABLE_OF(struct waiting_thread, thread_serial), sample_set_new(max_bytes),
                                      max_bytes, false};
    if (stacks->store)
        return stacks;
    free(stacks);
    return NULL;
}

void waiting_stacks_free(struct waiting_stacks *stacks)
{
    if (!stacks)
        return;
    hash_table_clear(&stacks->threads);
    sample_set_free(stacks->store);
    free(stacks);
}

static struct waiting_thread *find(const struct waiting_stacks *stacks, uint64_t thread_serial, const struct wait *wait)
{
    struct waiting_thread *thread = hash_table_find(&stacks->threads, &thread_serial);
    return thread && thread->start_ns == wait->start_ns ? thread : NULL;
}

bool waiting_stacks_has(const struct waiting_stacks *stacks, uint64_t thread_serial, const struct wait *wait)
{
    return find(stacks, thread_serial, wait);
}

void waiting_stacks_add(struct waiting_stacks *stacks, const struct sample *sample)
{
    bool created = false;
    struct waiting_thread *thread = hash_table_bytes(&stacks->threads) < stacks->max_bytes
                                        ? hash_table_insert(&stacks->threads, &sample->origin.thread_serial, &created)
                                        : hash_table_find(&stacks->threads, &sample->origin.thread_serial);
    if (!thread)
        return;
    stacks->has_garbage |= !created;
    thread->start_ns = sample->wait.start_ns;
    thread->key = (struct sample_key){
        .stack = sample_set_add_stack(stacks->store, sample->stack),
        .variable = sample->lock.source ? sample_set_add_frame(stacks->store, sample->lock) : SAMPLE_NO_FRAME};
}

bool waiting_stacks_use(struct waiting_stacks *stacks, uint64_t thread_serial, const struct wait *wait,
                        struct sample_set *set, struct sample_key *key)
{
    struct waiting_thread *thread = find(stacks, thread_serial, wait);
    if (!thread)
        return false;
    thread->used = true;
    struct sample_key imported = sample_set_import(set, stacks->store, thread->key);
    key->stack = imported.stack;
    key->variable = imported.variable;
    return true;
}

void waiting_stacks_sweep(struct waiting_stacks *stacks)
{
    for (size_t i = stacks->threads.count; i--;) {
        struct waiting_thread *thread = hash_table_at(&stacks->threads, i);
        stacks->has_garbage |= !thread->used;
        if (thread->used)
            thread->used = false;
        else
            hash_table_remove(&stacks->threads, thread);
    }
    /* A set only grows, and keeps the files of its frames open. */
    struct sample_set *fresh = stacks->has_garbage ? sample_set_new(stacks->max_bytes) : NULL;
    if (!fresh)
        return;
    for (size_t i = 0; i < stacks->threads.count; i++) {
        struct waiting_thread *thread = hash_table_at(&stacks->threads, i);
        thread->key = sample_set_import(fresh, stacks->store, thread->key);
    }
    sample_set_free(stacks->store);
    stacks->store = fresh;
    stacks->has_garbage = false;
}
