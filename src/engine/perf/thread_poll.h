/* One thread's time, worked out from readings of /proc while there are no records of its switches. Not thread-safe. */
#pragma once

#include "engine/perf/thread_state.h"

struct thread_reading {
    uint64_t time_ns;
    struct thread_clocks clocks;
    struct thread_switches switches; /* left unread for a thread that is still in its wait */
    bool has_tried_snapshot;
    struct thread_snapshot *snapshot; /* or NULL; taken after `clocks` */
};

/* The waits that have a stack. Each holds its snapshot. */
struct polled_waits {
    size_t count;
    struct polled_wait {
        struct thread_snapshot *snapshot;
        struct wait wait;
        double weight;
    } items[1 + KEPT_WINDOWS];
};

/* The first stretches of new threads, by their names and their parents'. They stand for those that end unread. */
struct first_stretches {
    struct first_stretch {
        uint64_t key;
        struct stretch sum; /* it fades */
        uint8_t kind;
    } slots[128];
};

/* For a thread that is running or blocked, and whose records have been applied up to that time. */
void thread_poll_begin(struct thread_state *thread, struct thread_clocks clocks, uint64_t time_ns);
/* The same for a new one. `parent` may be NULL. */
void thread_poll_begin_new(struct thread_state *thread, const struct thread_state *parent);

/* Whether it is worth frequent readings. */
bool thread_poll_is_busy(const struct thread_state *thread);
bool thread_poll_is_in_same_wait(const struct thread_state *thread, struct thread_clocks clocks);
bool thread_poll_is_in_same_run(const struct thread_state *thread, const struct thread_reading *reading);

/* Charges the time since the last reading. `interval_ns` is the usual time between two of a busy thread's. */
struct polled_waits thread_poll_advance(struct thread_state *thread, const struct thread_reading *reading,
                                        struct first_stretches *firsts, uint64_t interval_ns,
                                        struct window_bounds windows);
/* The same up to its exit, when nothing can be read any more. */
struct polled_waits thread_poll_end(struct thread_state *thread, const struct first_stretches *firsts, uint64_t time_ns,
                                    struct window_bounds windows);
