/* Who waits for whom at a window's end. One thread at a time. */
#pragma once

#include "engine/stream.h"
#include "model/sample_set.h"

struct lock_waiter {
    struct {
        uint32_t pid;
        uint32_t own_tid;
    } id;
    uint64_t thread_serial;
    uint32_t tid;
    uint32_t owner_tid; /* now; like own_tid, as the process sees it */
    struct wait wait;
    bool confirmed;
    struct sample_key key;
    uint32_t visit;
};

#define LOCK_GRAPH_EMPTY HASH_TABLE_OF(struct lock_waiter, id)

/* Adds a thread if it is blocked on a lock whose owner can be read. */
void lock_graph_add(struct hash_table *graph, const struct thread_totals *totals);

/* From a later listing. A thread that is still in the same wait was blocked while all of the owners were read, so a
 * cycle of such threads is no accident of timing. */
void lock_graph_confirm(struct hash_table *graph, const struct thread_totals *totals, struct sample_key key);

/* Adds an incident for each thread in a cycle of waits that have no timeout. */
void lock_graph_report_deadlocks(struct hash_table *graph, uint64_t end_ns, struct sample_set *set);
