/* Takes finished batches to their sinks: the output folder and each backend. Every sink has a thread and a bounded
 * queue of its own, so none can hold up another or the caller. Thread-safe. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "deliver/access_options.h"
#include "deliver/sink_status.h"
#include "model/batch.h"

#define DELIVERY_MAX_SINKS 17

/* Strings are copied; the log and the clock outlive the delivery. A limit of 0 takes its default. */
struct delivery_config {
    struct log *log;
    struct clock *clock;
    size_t max_queue_bytes;
    const char *output_folder;  /* or NULL */
    size_t keep_batches;        /* in the folder; 0 keeps all */
    const char *const *uploads; /* each "[KIND=]URL" */
    size_t upload_count;
    uint64_t upload_spread_ns; /* a batch's first try waits a random time up to this, except in a flush */
    uint64_t upload_timeout_ns;
    size_t max_request_bytes; /* of profiles before compression, for the backends that can split them */
    struct access_options access;
    const char *spool_folder; /* or NULL */
    uint64_t max_spool_bytes; /* shared equally by the uploads */
    bool never_evicts_files;  /* a full spool refuses the new batch instead */
    bool spool_may_be_unused; /* there need be no upload */
};

struct delivery;

/* Whether the text is a well-formed "[KIND=]URL". Touches nothing. The error leaves the text out, since it may hold
 * a password; so should the caller. */
int delivery_check_upload(const char *upload, struct error *error);

/* Creates the output folder and proves that it can be written. Starts to send what the spool holds. */
struct delivery *delivery_new(const struct delivery_config *config, struct error *error);
/* Accepts NULL. Abandons what is still queued or in flight, at once; with a spool, it stays there. */
void delivery_free(struct delivery *delivery);

/* Never blocks. Each sink takes its own reference. */
void delivery_submit(struct delivery *delivery, struct batch *batch);

/* Waits until every queue is empty, the deadline passes or `cancel_fd` (or -1) is readable. Fails, naming the sink
 * and the cause, if any batch since the start has neither reached a sink nor is safe in its spool. A sink that fails
 * is not waited for if it is the folder or has a spool. One caller at a time. */
int delivery_flush(struct delivery *delivery, uint64_t deadline_ns, int cancel_fd, struct error *error);

/* The two halves of a flush. A deferred batch is one that a server fails while it takes others. */
void delivery_drain(struct delivery *delivery, uint64_t deadline_ns, int cancel_fd, bool with_deferred);
int delivery_report(struct delivery *delivery, struct error *error);

size_t delivery_sink_count(const struct delivery *delivery);
struct sink_status delivery_sink_status(struct delivery *delivery, size_t index);
