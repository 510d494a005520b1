/* Makes a system call that may never return, and that no signal ends, on a thread that can be left behind. Such threads
 * outlive any profiler, so they are counted for the whole process. Thread-safe. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The first member of a block from malloc, which holds all that `run` touches. */
struct guarded_call {
    void (*run)(struct guarded_call *call);
    void (*discard)(struct guarded_call *call); /* releases what an abandoned call holds, but not the block; or NULL */
    uint64_t server;                            /* what it waits for; while one call to it is overdue, others fail */
    bool must_run;                              /* even then, though nobody waits for it */
    uint64_t patience_ns;                       /* 0 for 2 s */

    atomic_int state;
    sem_t done;
    int slot;
};

/* True if it has run, and the block is the caller's again. Otherwise the block is gone, and errno says why: ETIMEDOUT
 * once its patience is over, or at once for an overdue server. */
bool stall_guard_run(struct guarded_call *call);
