/* A snapshot of a blocked thread, taken through /proc: what it waits for, and where. It never stops the thread. */
#pragma once

#include "engine/sampler.h"
#include "model/peer_address.h"
#include "process/proc_threads.h"

/* Immutable once made, and freed with its last reference. */
struct thread_snapshot {
    atomic_uint references;
    /* Each part is about the wait only if that lasted from start_ns until the part had been read. */
    uint64_t start_ns;
    uint64_t kind_read_ns;
    uint64_t stack_read_ns;

    struct wait wait;         /* without its times */
    struct peer_address peer; /* family 0 for none */
    uint64_t deadline_ns;     /* of a futex, or 0 */
    bool deadline_is_relative;
    struct thread_clocks clocks; /* read after the stack */
    enum unwind_status status;
    struct frame lock;
    struct gc_pause pause;
    size_t depth;
    struct frame frames[];
};

/* One whose stack is [lost]. NULL when out of memory. */
struct thread_snapshot *thread_snapshot_new_lost(void);
struct thread_snapshot *thread_snapshot_hold(struct thread_snapshot *snapshot);
void thread_snapshot_release(struct thread_snapshot *snapshot); /* accepts NULL */

/* One thread at a time. */
struct snapshot_reader;

struct snapshot_reader *snapshot_reader_new(const struct sampler_context *context);
void snapshot_reader_free(struct snapshot_reader *reader); /* accepts NULL */

/* NULL, with errno set, if the thread is not blocked or not to be read; EPERM or EACCES if that is forbidden. */
struct thread_snapshot *snapshot_reader_take(struct snapshot_reader *reader, uint32_t pid, uint32_t tid);
