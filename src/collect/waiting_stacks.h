/* The stacks of threads that were waiting at a window's end. Each is kept until its thread has run, so a thread that
 * sleeps for days is read once. One thread at a time. */
#pragma once

#include "engine/stream.h"
#include "model/sample_set.h"

struct waiting_stacks;

struct waiting_stacks *waiting_stacks_new(size_t max_bytes);
void waiting_stacks_free(struct waiting_stacks *stacks); /* accepts NULL */

bool waiting_stacks_has(const struct waiting_stacks *stacks, uint64_t thread_serial, const struct wait *wait);
void waiting_stacks_add(struct waiting_stacks *stacks, const struct sample *sample);

/* Adds the stack and lock of this very wait to `set`, and to `key`. False if there is none. */
bool waiting_stacks_use(struct waiting_stacks *stacks, uint64_t thread_serial, const struct wait *wait,
                        struct sample_set *set, struct sample_key *key);

/* Evicts those that were not used since the last sweep. */
void waiting_stacks_sweep(struct waiting_stacks *stacks);
