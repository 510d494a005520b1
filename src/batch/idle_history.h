/* How long each thread has been quiet (idle_waits.h). It outlasts a batch, and holds only the threads of the latest
 * window. One thread at a time. */
#pragma once

#include "model/window.h"

struct thread_id {
    uint64_t pid;
    uint64_t tid;
};

struct idle_history;

struct idle_history *idle_history_new(void);
void idle_history_free(struct idle_history *history); /* accepts NULL */

/* Notes a thread's window, and returns the share of its recorded time in which it was quiet; 0 when out of memory. */
double idle_history_add(struct idle_history *history, struct thread_id thread, const struct window *window,
                        bool is_quiet);
/* Forgets the threads that the window did not have. */
void idle_history_sweep(struct idle_history *history, const struct window *window);
