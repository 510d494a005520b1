/* Finds out which runtime a program has. One thread at a time: whoever acts as the tracker. */
#pragma once

#include "runtime/runtime.h"

struct detector_config {
    struct log *log;
    struct profiler_counters *counters;
    size_t max_bytes;
    /* The program has got one more runtime. */
    void (*settings_changed)(void *context, struct program *program);
    /* A new reference to the program that this one was forked from, or NULL. */
    struct program *(*find_parent)(void *context, const struct program *program);
    void *context;
};

struct detector;

struct detector *detector_new(const struct detector_config *config);
/* Accepts NULL. Every other reference to a program or module must be gone. */
void detector_free(struct detector *detector);

/* The program is new, or its mappings have changed. */
void detector_examine(struct detector *detector, struct program *program, uint64_t now_ns);
/* Asks again about runtimes that were still starting. Returns when that is next due, or UINT64_MAX. */
uint64_t detector_retry(struct detector *detector, uint64_t now_ns);
/* Due about once a second. */
void detector_refresh(struct detector *detector, struct program *program);

/* Any thread may call this one. See runtime_ops.add_records. */
bool detector_add_records(struct detector *detector, enum profile_kind kind, const struct window *window, bool peek,
                          struct sample_set *set);
