/* Keeps the thread table current from /proc while the switch records rest; see thread_poll.c. Thread-safe. All but
 * thread_poller_choose are called without the table's mutex. */
#pragma once

#include "engine/perf/thread_table.h"

/* A tick's turns. Those of quiet threads mostly show that nothing has changed, and are cheap. */
#define MOST_BUSY_POLLS 15
#define QUIET_POLLS_PER_TICK 30

struct poll_turns {
    size_t count;
    uint32_t tids[MOST_BUSY_POLLS + QUIET_POLLS_PER_TICK];
};

/* False if the kernel lacks the scheduler's counts. */
bool thread_poller_is_possible(void);
/* Before the records stop, and before they start again. */
void thread_poller_begin(struct thread_table *table);
void thread_poller_end(struct thread_table *table);

struct poll_turns thread_poller_choose(struct thread_table *table, uint64_t tick_ns);

/* Without a `reader` it takes no snapshot. Returns the errno value of a snapshot that failed, or 0, and the thread's
 * process. */
int thread_poller_poll(struct thread_table *table, struct snapshot_reader *reader, uint32_t tid, uint32_t *pid);
/* Polls the threads whose totals would otherwise lack the end of the last window. Does nothing outside a rest. */
void thread_poller_complete(struct thread_table *table);
