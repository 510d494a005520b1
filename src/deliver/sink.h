/* One destination with its backlog, and the thread that decides when to try, to try again and to give up. Thread-safe.
 */
#pragma once

#include "base/clock.h"
#include "deliver/backlog.h"
#include "deliver/destination.h"

struct sink_config {
    struct clock *clock;
    struct backlog_config backlog; /* without sink_name and ready_fd */
    uint64_t spread_ns;
    int changed_fd; /* signalled when sink_is_flushed may have changed */
};

struct sink;

/* Takes the destination, also on failure. */
struct sink *sink_new(struct destination *destination, const struct sink_config *config, struct error *error);
void sink_free(struct sink *sink); /* accepts NULL; interrupts an attempt */

void sink_submit(struct sink *sink, struct batch *batch);

/* A flush ends the current wait, unless the server asked for it, and keeps later ones short. */
void sink_set_flushing(struct sink *sink, bool flushing);
/* Whether a flush has nothing more to wait for. */
bool sink_is_flushed(struct sink *sink);
/* Whether each batch that waits is one that the server fails while it takes others. */
bool sink_has_only_deferred(struct sink *sink);

struct sink_status sink_read_status(struct sink *sink);
