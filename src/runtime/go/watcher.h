/* All Go programs, and a thread that reads their records between the ends of windows. A program's records go with it,
 * and nothing holds it back at its exit, so only what was read before then can be reported. Thread-safe. */
#pragma once

#include "runtime/go/process.h"

struct go_watcher;

/* `max_bytes` is for the records of all programs together. */
struct go_watcher *go_watcher_new(size_t max_bytes);
void go_watcher_free(struct go_watcher *watcher);

/* False without memory. */
bool go_watcher_add(struct go_watcher *watcher, const struct runtime_candidate *candidate, struct runtime *runtime);
/* See go_process_read_first. Does nothing for a runtime that was not added. */
void go_watcher_read_first(struct go_watcher *watcher, const struct runtime *runtime);

/* Sets `last_exit_ns` itself. False without memory. */
bool go_watcher_report(struct go_watcher *watcher, struct go_report report);
