/* The sampled blocks that are in use, with the stacks that allocated them. One thread at a time.
 *
 * What is live is read from each sampler's own table, so a lost event cannot invent a leak. The events supply the
 * stacks, correct for the moment between a window's end and that reading, and stand in for a process that is gone.
 *
 * Blocks that the sampler thinned are counted by the pool (see alloc_marker.h): the table gives a pool's sum, and its
 * picked blocks only divide that among their stacks. A pick's own weight would make one buffer that happens to be live
 * at a window's end into gigabytes. */
#pragma once

#include "engine/stream.h"
#include "model/sample_set.h"

struct live_heap;

struct live_heap *live_heap_new(size_t max_bytes);
void live_heap_free(struct live_heap *heap); /* accepts NULL */

void live_heap_add(struct live_heap *heap, const struct sample *sample);
/* Also takes the sums that a process gives at its exit. */
void live_heap_release(struct live_heap *heap, const struct sample *sample);
/* Some events were missed, so until the next report they cannot stand in for a table. */
void live_heap_distrust(struct live_heap *heap);

/* A report takes three steps: read each program that uses the sampler, pass on the events up to now, and report.
 * Reading gives false without memory, and the report then lacks that program. */
bool live_heap_read(struct live_heap *heap, struct program *program, const struct window *window,
                    uint64_t last_exit_ns);
/* Adds what was live at the window's end to the set, and forgets the blocks that are gone. */
void live_heap_report(struct live_heap *heap, const struct window *window, struct sample_set *set);
/* The same without forgetting anything. */
void live_heap_peek(struct live_heap *heap, const struct window *window, struct sample_set *set);
