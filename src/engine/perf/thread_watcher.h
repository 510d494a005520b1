/* The thread that keeps the thread table current, and takes snapshots of a few blocked threads on each tick.
 * Thread-safe. */
#pragma once

#include "engine/perf/thread_table.h"

struct thread_watcher;

/* Both outlive it. It takes none until a window with a profile of waits is open. */
struct thread_watcher *thread_watcher_new(const struct sampler_context *context, struct thread_table *table,
                                          struct error *error);
void thread_watcher_free(struct thread_watcher *watcher); /* accepts NULL */

/* Due when the window's profiles or rate have changed. */
void thread_watcher_nudge(struct thread_watcher *watcher);

/* Makes the ticks rarer by this share. */
void thread_watcher_set_rate(struct thread_watcher *watcher, double rate);
/* The CPU time that the ticks' snapshots have taken. */
uint64_t thread_watcher_snapshots_ns(const struct thread_watcher *watcher);

/* Takes a snapshot on the caller's thread, if `tid` is in a wait that has had no snapshot, or has not been polled in
 * this window. Without the table's mutex. The tracker has caught up since `tracked_ns`. */
void thread_watcher_take_snapshot(struct thread_watcher *watcher, struct snapshot_reader *reader, uint32_t tid,
                                  uint64_t tracked_ns);
