/*
 * Finds the garbage collector's pause that a wait was for. Any thread may call it.
 *
 * A stack shows that a runtime stopped a thread, but not why: a JVM also stops for a thread dump, and Go for
 * ReadMemStats. Nor does it show for how long, since a thread of Go's that finds no work afterwards sleeps on. Both
 * runtimes note their latest stop in a few words, which a probe names (model/gc_pause.h). The BPF engine reads them as
 * the thread resumes; for a thread that is still blocked they are read here.
 */
#pragma once

#include "model/gc_pause.h"
#include "model/wait.h"
#include "process/program.h"

struct runtime;

/* One sampled wait on a futex. */
struct pause_query {
    struct program *program;
    const struct wait *wait; /* the perf engine's has no times yet */
    uint64_t time_ns;
    const uint64_t *addresses; /* of its user frames, from the leaf */
    size_t depth;
    const uint64_t *kernel_words; /* or NULL, if the thread is still blocked */
};

struct pause_reading {
    uint64_t words[PAUSE_WORDS];
    uint64_t clock_offset_ns; /* what the process's time namespace adds to its monotonic clock */
};

/* For a runtime's find_pause, once it has seen that the wait could be for one. */
bool pause_query_read(const struct pause_query *query, struct runtime *runtime, struct pause_reading *reading);
bool pause_query_passes(const struct pause_query *query, uint64_t start, uint64_t bytes);

/* The one of the program's runtimes whose pauses are followed, or NULL. Accepts NULL. */
struct runtime *gc_pauses_runtime(struct program *program);

struct gc_pause gc_pauses_find(const struct pause_query *query);
