/* The stacks of the threads that held locks when others began to wait for them. One thread at a time. */
#pragma once

#include "collect/kept_stacks.h"
#include "collect/lock_graph.h"

/* A SAMPLE_HOLDER. */
void holders_add(struct kept_stacks *holders, const struct sample *sample);

/* Gives the key of a wait its holder's state and stack, if they are known. */
void holders_label(struct kept_stacks *holders, const struct sample_origin *waiter, const struct wait *wait,
                   struct sample_set *set, struct sample_key *key);

/* An owner that has not run since it was asked cannot answer, and nobody asked for a wait from before the attach.
 * This reads the stacks of such owners from outside. */
int holders_read_waiting(struct kept_stacks *holders, const struct hash_table *graph, struct stream *stream,
                         uint64_t deadline_ns, struct error *error);
