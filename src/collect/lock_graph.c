#include "collect/lock_graph.h"

#include "model/lock_owner.h"

#define MAX_WAITERS 8192
#define MAX_DEADLOCKED 256

static struct lock_waiter *find(const struct hash_table *graph, uint32_t pid, uint32_t own_tid)
{
    return hash_table_find(graph, (uint32_t[]){pid, own_tid});
}

void lock_graph_add(struct hash_table *graph, const struct thread_totals *totals)
{
    const struct wait *wait = totals->ongoing;
    const struct sample_thread *thread = &totals->origin.thread;
    struct lock_words words;
    if (!wait || wait->lock_shape == LOCK_SHAPE_OTHER || wait->woken_ns != WAIT_ONGOING || !thread->process ||
        graph->count == MAX_WAITERS ||
        !process_access_read(program_access(totals->origin.program), LOCK_WORDS_ADDRESS(wait->lock_address), &words,
                             sizeof(words)))
        return;
    struct lock_waiter waiter = {{thread->process->pid, wait->own_tid},
                                 totals->origin.thread_serial,
                                 (uint32_t)thread->tid,
                                 lock_owner(wait->lock_shape, wait->lock_address, &words),
                                 .wait = *wait};
    struct lock_waiter *added = waiter.owner_tid ? hash_table_insert(graph, &waiter.id, NULL) : NULL;
    if (added)
        *added = waiter;
}

void lock_graph_confirm(struct hash_table *graph, const struct thread_totals *totals, struct sample_key key)
{
    const struct process_identity *process = totals->origin.thread.process;
    struct lock_waiter *waiter = process ? find(graph, process->pid, totals->ongoing->own_tid) : NULL;
    if (!waiter || waiter->wait.start_ns != totals->ongoing->start_ns || totals->ongoing->woken_ns != WAIT_ONGOING)
        return;
    waiter->confirmed = true;
    waiter->key = key;
}

static struct lock_waiter *waits_for(const struct hash_table *graph, const struct lock_waiter *waiter)
{
    return waiter->confirmed && !waiter->wait.has_timeout ? find(graph, waiter->id.pid, waiter->owner_tid) : NULL;
}

static void report_cycle(const struct hash_table *graph, const struct lock_waiter *first, uint64_t end_ns,
                         struct sample_set *set)
{
    const struct lock_waiter *waiter = first;
    bool has_room = sample_set_counters(set)->deadlocked_threads < MAX_DEADLOCKED;
    do {
        const struct lock_waiter *holder = waits_for(graph, waiter);
        sample_set_counters(set)->deadlocked_threads++;
        struct incident incident = {.type = INCIDENT_DEADLOCK,
                                    .key = waiter->key,
                                    .start_ns = waiter->wait.start_ns,
                                    .length_ns = end_ns - waiter->wait.start_ns,
                                    .ongoing = true,
                                    .cycle = first->visit,
                                    .holder_tid = holder->tid};
        if (has_room)
            sample_set_counters(set)->overflow += !array_push(sample_set_incidents(set), incident);
        waiter = holder;
    } while (waiter != first);
}

void lock_graph_report_deadlocks(struct hash_table *graph, uint64_t end_ns, struct sample_set *set)
{
    /* Each thread waits for one other, so a walk that meets its own trail has found a cycle. */
    for (uint32_t walk = 1; walk <= graph->count; walk++) {
        struct lock_waiter *waiter = hash_table_at(graph, walk - 1);
        for (; waiter && !waiter->visit; waiter = waits_for(graph, waiter))
            waiter->visit = walk;
        if (waiter && waiter->visit == walk)
            report_cycle(graph, waiter, end_ns, set);
    }
}
