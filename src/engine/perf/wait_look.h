/* A look at a blocked thread through /proc: what it waits for, and where. It never stops the thread. */
#pragma once

#include "engine/sampler.h"
#include "process/proc_threads.h"

/* Immutable once made, and freed with its last reference. */
struct wait_look {
    atomic_uint references;
    /* Each part is about the wait only if that lasted from start_ns until the part had been read. */
    uint64_t start_ns;
    uint64_t kind_read_ns;
    uint64_t stack_read_ns;

    struct wait wait; /* without its times */
    struct thread_clocks clocks;
    enum unwind_status status;
    struct frame lock;
    size_t depth;
    struct frame frames[];
};

/* One whose stack is [lost]. NULL when out of memory. */
struct wait_look *wait_look_new_lost(void);
struct wait_look *wait_look_hold(struct wait_look *look);
void wait_look_release(struct wait_look *look); /* accepts NULL */

/* One thread at a time. */
struct wait_looker;

struct wait_looker *wait_looker_new(const struct sampler_context *context);
void wait_looker_free(struct wait_looker *looker); /* accepts NULL */

/* NULL, with errno set, if the thread is not blocked or not to be read; EPERM or EACCES if that is forbidden. */
struct wait_look *wait_looker_look(struct wait_looker *looker, uint32_t pid, uint32_t tid);
