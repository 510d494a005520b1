/*
 * How a wait finds its holder
 *
 * The wait and its holder's stack come as two records, from two threads. The waiter leaves a request in the kernel as
 * it blocks, and its wait carries that request's name: the owner's tid and the time of asking. The owner answers under
 * the same name, at the latest as it unlocks. A wait is sent only when it ends, so the answer comes first.
 * The kernel's half is in engine/bpf/programs/holders.h.
 *
 *   owner, in the kernel    answers the request       holders_add            keeps it under (pid, owner, asked)
 *   a window's end          reads a blocked owner     holders_read_waiting   the same, or under (waiter, wait's start)
 *   a wait, ended or open   looks for either          holders_label          attributes: holder_state, holder_stack
 *   the batch builder       names that stack          batch/holder_names.h   attribute: holder
 *
 * Invariant: a wait gets a stack only from the thread that held its lock as it began. So an owner that is read from
 * outside must be the one that was asked or, where nobody asked (a wait from before the attach), must not have run
 * since the wait began. Without such a stack the wait has no holder, and loses nothing else.
 *
 * A kept stack stays while some wait uses it in each window, so a deadlock's holders are read once. All of this runs on
 * the collector's own thread, and needs no lock.
 */
#include "collect/holders.h"

static struct kept_key key_of_request(uint32_t pid, const struct wait *wait)
{
    return (struct kept_key){(uint64_t)pid << 32 | wait->holder_tid, wait->asked_ns};
}

static struct kept_key key_of(uint32_t pid, uint64_t waiter_serial, const struct wait *wait)
{
    return wait->holder_tid ? key_of_request(pid, wait) : (struct kept_key){waiter_serial | 1ULL << 63, wait->start_ns};
}

void holders_add(struct kept_stacks *holders, const struct sample *sample)
{
    if (sample->origin.thread.process)
        kept_stacks_add(holders, key_of_request(sample->origin.thread.process->pid, &sample->wait), sample);
}

void holders_label(struct kept_stacks *holders, const struct sample_origin *waiter, const struct wait *wait,
                   struct sample_set *set, struct sample_key *key)
{
    const struct process_identity *process = waiter->thread.process;
    struct kept_stack *holder = process && wait->lock_shape
                                    ? kept_stacks_find(holders, key_of(process->pid, waiter->thread_serial, wait))
                                    : NULL;
    if (!holder)
        return;
    /* By what it did for most of the time from this wait's start until its stack was taken. */
    uint64_t middle_ns = wait->start_ns / 2 + holder->taken_ns / 2;
    bool was_waiting = holder->wait_start_ns && holder->wait_start_ns <= middle_ns;
    sample_set_put_attribute(set, key, ATTRIBUTE_HOLDER_STATE, TEXT_VALUE(was_waiting ? "waiting" : "running"));
    sample_set_put_attribute(set, key, ATTRIBUTE_HOLDER_STACK,
                             STACK_VALUE(kept_stacks_use(holders, holder, set).stack));
}

struct search {
    struct kept_stacks *holders;
    const struct hash_table *graph;
    struct hash_table owner_tids;
};

static bool lacks_holder(const struct search *search, const struct lock_waiter *waiter)
{
    return (!waiter->wait.holder_tid || waiter->wait.holder_tid == waiter->owner_tid) &&
           !kept_stacks_find(search->holders, key_of(waiter->id.pid, waiter->thread_serial, &waiter->wait));
}

static bool may_be_owner(void *context, uint64_t thread_serial UNUSED, const struct wait *ongoing)
{
    return hash_table_find(&((struct search *)context)->owner_tids, &ongoing->own_tid);
}

static void on_owner(void *context, const struct sample *owner)
{
    struct search *search = context;
    for (size_t i = 0; owner->status == UNWIND_COMPLETE && owner->origin.thread.process && i < search->graph->count;
         i++) {
        const struct lock_waiter *waiter = hash_table_at(search->graph, i);
        bool owns = waiter->id.pid == owner->origin.thread.process->pid && waiter->owner_tid == owner->wait.own_tid;
        /* Without a request, only an owner that has not run since is known to have held it from the start. */
        if (owns && (waiter->wait.holder_tid || owner->wait.start_ns <= waiter->wait.start_ns) &&
            lacks_holder(search, waiter))
            kept_stacks_add(search->holders, key_of(waiter->id.pid, waiter->thread_serial, &waiter->wait), owner);
    }
}

int holders_read_waiting(struct kept_stacks *holders, const struct hash_table *graph, struct stream *stream,
                         uint64_t deadline_ns, struct error *error)
{
    struct search search = {holders, graph, HASH_SET_OF(uint32_t)};
    for (size_t i = 0; i < graph->count; i++) {
        const struct lock_waiter *waiter = hash_table_at(graph, i);
        if (lacks_holder(&search, waiter))
            hash_table_insert(&search.owner_tids, &waiter->owner_tid, NULL);
    }
    struct stream_visitor visitor = {.sample = on_owner, .needs_stack = may_be_owner, .context = &search};
    int status = search.owner_tids.count ? stream->ops->visit_waiting(stream, false, deadline_ns, &visitor, error) : 0;
    hash_table_clear(&search.owner_tids);
    return status;
}
