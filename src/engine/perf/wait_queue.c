#include "engine/perf/wait_queue.h"

#include "base/thread.h"

static size_t entry_bytes(const struct wait_entry *entry)
{
    return sizeof(*entry) + sizeof(*entry->snapshot) + entry->snapshot->depth * sizeof(struct frame);
}

void wait_queue_push(struct wait_queue *queue, const struct wait_entry *entry)
{
    size_t bytes = entry_bytes(entry);
    struct wait_entry *copy = queue->bytes + bytes <= queue->max_bytes ? malloc(sizeof(*copy)) : NULL;
    if (!copy) {
        queue->lost++;
        return;
    }
    *copy = *entry;
    copy->next = NULL;
    thread_snapshot_hold(copy->snapshot);
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = copy;
    queue->newest = copy;
    if (queue->bytes < queue->max_bytes / 2 && queue->bytes + bytes >= queue->max_bytes / 2)
        wakeup_signal(queue->fd);
    queue->bytes += bytes;
}

struct wait_entry *wait_queue_take(struct wait_queue *queue, uint64_t horizon_ns)
{
    wakeup_clear(queue->fd);
    struct wait_entry *taken = queue->oldest;
    struct wait_entry **link = &taken;
    for (; *link && (*link)->time_ns < horizon_ns; link = &(*link)->next)
        queue->bytes -= entry_bytes(*link);
    queue->oldest = *link;
    *link = NULL;
    return taken;
}

void wait_entries_free(struct wait_entry *entries)
{
    while (entries) {
        struct wait_entry *next = entries->next;
        thread_snapshot_release(entries->snapshot);
        free(entries);
        entries = next;
    }
}
