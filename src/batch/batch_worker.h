/* Symbolizes and encodes closed windows on a thread of its own, behind a queue bounded by bytes. Thread-safe. */
#pragma once

#include "base/clock.h"
#include "base/log.h"
#include "batch/batch_builder.h"

/* What the pointers lead to outlives the batch worker. */
struct batch_worker_config {
    struct log *log;
    struct clock *clock;
    struct profiler_counters *counters;
    struct batch_settings settings; /* but for the engine's name, which comes with each window */
    size_t max_queue_bytes;
    /* On the batch worker's thread, in order. The batch is lent. */
    void (*finished)(void *context, struct batch *batch);
    /* On the same thread as it ends, with every window freed. Memory that it allocated and that is freed here goes back
     * to the system. */
    void (*ending)(void *context);
    void *context;
};

struct batch_worker;

struct batch_worker *batch_worker_new(const struct batch_worker_config *config, struct error *error);
/* Accepts NULL. Waits for the batch that is being built, and drops the queue. */
void batch_worker_free(struct batch_worker *worker);

/* Takes the sets. Never blocks: when the queue is full, it drops and counts the oldest windows. */
void batch_worker_submit(struct batch_worker *worker, struct closed_window *closed, const char *engine_name);

/* Builds a batch on the caller's thread and gives it to the caller alone. Takes the sets. */
struct batch *batch_worker_build(struct batch_worker *worker, struct closed_window *closed, const char *engine_name,
                                 struct error *error);

/* Each waits until the deadline, or until `cancel_fd` (or -1) is readable, and says whether it got what it waited
 * for. One thread at a time waits. */
bool batch_worker_wait_for_room(struct batch_worker *worker, uint64_t deadline_ns, int cancel_fd);
bool batch_worker_wait_until_idle(struct batch_worker *worker, uint64_t deadline_ns, int cancel_fd);
