/* The finished waits that wait for one collector, oldest first. Bounded. Not thread-safe. */
#pragma once

#include "engine/perf/thread_snapshot.h"

/* Who an entry, or a thread that is being listed, is. */
struct thread_label {
    uint32_t pid, tid;
    uint64_t serial;
    char name[TASK_NAME_BYTES];
};

struct wait_entry {
    struct wait_entry *next;
    uint64_t time_ns;
    struct thread_label thread;
    struct thread_snapshot *snapshot;
    struct wait wait;
    double weight;
};

struct wait_queue {
    struct wait_entry *oldest;
    struct wait_entry *newest;
    size_t bytes;
    size_t max_bytes;
    uint64_t lost;
    int fd; /* readable when half full */
};

/* Copies the entry, and holds its snapshot. */
void wait_queue_push(struct wait_queue *queue, const struct wait_entry *entry);
/* Takes out the entries from before the horizon, as a list. */
struct wait_entry *wait_queue_take(struct wait_queue *queue, uint64_t horizon_ns);
void wait_entries_free(struct wait_entry *entries);
