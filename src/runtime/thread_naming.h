/* Asks a program's runtimes for the names of its threads, when a sample shows one that has none. Thread-safe. */
#pragma once

#include "base/hash_table.h"
#include "model/thread_names.h"
#include "process/memory_cache.h"
#include "process/program.h"

/* What a runtime's `name_threads` is given. */
struct thread_naming {
    struct memory_cache *memory;
    const char *comm;          /* the name that unnamed threads inherit */
    struct hash_table indexes; /* in `threads`, by own_tid */
    ARRAY_OF(struct named_thread) threads;
};

/* The thread whose name is wanted, by the id that it knows itself; or NULL. */
struct named_thread *thread_naming_find(struct thread_naming *naming, uint64_t own_tid);

/* The program may be NULL. It may read the process, so no runtime's mutex is held. */
void thread_naming_note(struct program *program, const struct sample_thread *thread, uint64_t time_ns);
