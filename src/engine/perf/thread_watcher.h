/* The thread that keeps the thread table current, and looks at a few blocked threads on each tick. Thread-safe. */
#pragma once

#include "engine/perf/thread_table.h"

struct thread_watcher;

/* Both outlive it. It looks at nothing until a window with a profile of waits is open. */
struct thread_watcher *thread_watcher_new(const struct sampler_context *context, struct thread_table *table,
                                          struct error *error);
void thread_watcher_free(struct thread_watcher *watcher); /* accepts NULL */

/* Due when the window's profiles or rate have changed. */
void thread_watcher_nudge(struct thread_watcher *watcher);

/* Looks at a thread on the caller's thread, if it is in a wait that has had no look. Without the table's mutex.
 * The tracker has caught up since `tracked_ns`. */
void thread_watcher_look(struct thread_watcher *watcher, struct wait_looker *looker, uint32_t tid, uint64_t tracked_ns);
