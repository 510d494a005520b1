/* The batches that wait for one sink, oldest first, within a memory limit. With a spool, a thread of its own moves
 * each batch to the disk at once, whatever the sender is doing, and memory holds only what the disk did not take.
 * Thread-safe, with one sender. */
#pragma once

#include "base/error.h"
#include "base/log.h"
#include "deliver/progress.h"
#include "deliver/sink_status.h"
#include "model/batch.h"

struct backlog_config {
    struct log *log;
    const char *sink_name; /* outlives the backlog */
    size_t max_memory_bytes;
    const char *spool_root; /* or NULL */
    const char *spool_name;
    uint64_t max_spool_bytes;
    bool never_evicts_files; /* a full spool refuses the new batch instead */
    int ready_fd;            /* signalled when there may be something new to take */
};

/* The sender's from backlog_take until backlog_put_back or backlog_finish. */
struct waiting_batch {
    struct batch *batch;
    struct progress progress;
    uint64_t not_before_ns;
    uint64_t flush_not_before_ns; /* what holds instead during a flush */
    uint32_t resume_item;
    unsigned failures;            /* that it may have caused */
    uint64_t accepted_at_failure; /* the sink's count of accepted requests at the last of those */
    unsigned deferrals;
    uint64_t accepted_at_deferral; /* these two are from the first deferral */
    uint64_t deferred_ns;
};

enum backlog_choice {
    BACKLOG_NEXT,          /* the oldest that is not deferred, or else the deferred one that is due first */
    BACKLOG_NEXT_IN_FLUSH, /* the same, by flush_not_before_ns */
    BACKLOG_OLD_PROBE,     /* of those behind the next that are not deferred, the oldest with the fewest failures */
    BACKLOG_NEW_PROBE,     /* the newest of them */
};

enum fate {
    FATE_DELIVERED,
    FATE_REFUSED,
    FATE_EXPIRED,
};

struct backlog;

struct backlog *backlog_new(const struct backlog_config *config, struct error *error);
void backlog_free(struct backlog *backlog); /* accepts NULL; spools what it still can */

/* Takes its own reference. Never blocks: when full, it evicts the oldest batches that are not in flight. */
void backlog_push(struct backlog *backlog, struct batch *batch, uint64_t not_before_ns);

/* NULL if there is no such batch. Damaged spool files are set aside on the way.
 * `error->text` is empty unless there is a batch that cannot be read just now. */
struct waiting_batch *backlog_take(struct backlog *backlog, enum backlog_choice choice, struct error *error);
void backlog_settle(struct backlog *backlog, struct waiting_batch *taken, struct item_range range, bool refused);
void backlog_put_back(struct backlog *backlog, struct waiting_batch *taken);
void backlog_finish(struct backlog *backlog, struct waiting_batch *taken, enum fate fate);

/* Sets the counts of batches and bytes. */
void backlog_read_status(struct backlog *backlog, struct sink_status *status);
