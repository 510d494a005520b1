#include "batch/handoffs.h"

#include "base/hash_table.h"
#include "model/timeline.h"

struct known_thread {
    uint64_t serial;
    const struct sample_thread *thread;
};

static bool add_thread(struct hash_table *threads, uint64_t serial, const struct sample_set *set, uint32_t thread)
{
    struct known_thread *known = hash_table_insert(threads, &serial, NULL);
    if (known)
        known->thread = sample_set_thread(set, thread);
    return known;
}

static bool add_threads(struct hash_table *threads, struct sample_set *set)
{
    const struct timeline *timeline = sample_set_timeline(set);
    bool ok = true;
    for (size_t i = 0; ok && i < timeline->waits.count; i++)
        ok = add_thread(threads, timeline->waits.items[i].thread_serial, set, timeline->waits.items[i].key.thread);
    for (size_t i = 0; ok && i < timeline->stacks.count; i++)
        ok = add_thread(threads, timeline->stacks.items[i].thread_serial, set, timeline->stacks.items[i].thread);
    return ok;
}

bool handoffs_visit(const struct closed_window *closed, bool (*visit)(void *context, const struct handoff *handoff),
                    void *context)
{
    struct sample_set *sets[] = {closed->sets[PROFILE_LOCK], closed->sets[PROFILE_OFFCPU]};
    struct hash_table threads = HASH_TABLE_OF(struct known_thread, serial);
    bool ok = true;
    for (size_t s = 0; s < ARRAY_LENGTH(sets); s++)
        ok = ok && (!sets[s] || add_threads(&threads, sets[s]));
    for (size_t s = 0; s < ARRAY_LENGTH(sets); s++) {
        const struct timeline *timeline = sets[s] ? sample_set_timeline(sets[s]) : NULL;
        for (size_t i = 0; ok && timeline && i < timeline->waits.count; i++) {
            const struct timed_wait *wait = &timeline->waits.items[i];
            /* An interrupt may only have landed on that thread. */
            if (!wait->wake.waker || wait->wake.flags & WAKE_IN_INTERRUPT)
                continue;
            const struct known_thread *waker = hash_table_find(&threads, &wait->wake.waker);
            double waited_ns = (double)(wait->woken_ns - wait->start_ns) * wait->weight;
            ok = visit(context, &(struct handoff){sets[s], wait->key, waited_ns, waker ? waker->thread : NULL});
        }
    }
    hash_table_clear(&threads);
    return ok;
}
