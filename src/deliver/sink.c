#include "deliver/sink.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "base/thread.h"

#define FIRST_BACKOFF_NS (250 * NS_PER_MS)
#define MAX_BACKOFF_NS (30 * NS_PER_S)
#define MAX_FLUSH_BACKOFF_NS NS_PER_S
#define MAX_RETRY_AFTER_NS (600 * NS_PER_S)
/* After this many server errors a batch is suspected of causing them, and later ones are tried as well... */
#define SUSPECT_SERVER_ERRORS 5
/* ...and once this many of those have arrived while it still fails, the failing request is given up. */
#define MAX_TIMES_OVERTAKEN 10

struct sink {
    struct destination *destination;
    struct clock *clock;
    struct log *log;
    struct backlog *backlog;
    uint64_t spread_ns;
    bool has_spool;
    int changed_fd;
    int ready_fd;
    int stop_fd;
    pthread_t thread;
    bool has_thread;

    /* The thread's own. */
    unsigned failures_in_a_row;
    uint64_t backoff_end_ns;
    uint64_t retry_after_end_ns;
    unsigned flushes_seen;
    bool may_overtake; /* the next attempt passes over the suspects */
    bool suspect_overtaken;

    pthread_mutex_t mutex;
    bool stopping;
    bool flushing;
    unsigned flushes;
    bool failed_in_flush;
    uint64_t failed_attempts;
    uint64_t last_delivery_ns;
    struct error last_error;
};

struct sink_attempt {
    struct attempt attempt;
    struct sink *sink;
    struct waiting_batch *waiting;
};

/* Returns whether a flush is under way, whose caller reports the error itself. */
static bool note_error(struct sink *sink, const char *text)
{
    pthread_mutex_lock(&sink->mutex);
    text_clean(sink->last_error.text, sizeof(sink->last_error.text), text, strlen(text));
    bool flushing = sink->flushing;
    pthread_mutex_unlock(&sink->mutex);
    return flushing;
}

static void settle(struct attempt *attempt, struct item_range range, const char *refusal)
{
    struct sink_attempt *own = CONTAINER_OF(attempt, struct sink_attempt, attempt);
    if (refusal && !own->waiting->progress.any_refused) {
        note_error(own->sink, refusal);
        log_error(own->sink->log, "%s refused batch %" PRIu64 ": %s", own->sink->destination->name, attempt->batch->seq,
                  refusal);
    }
    backlog_settle(own->sink->backlog, own->waiting, range, refusal != NULL);
    if (!refusal)
        own->sink->failures_in_a_row = MIN(own->sink->failures_in_a_row, 1);
}

static void back_off(struct sink *sink, const struct error *error, uint64_t retry_after_ns)
{
    bool repeated = sink->failures_in_a_row > 0;
    bool flushing = note_error(sink, error->text);
    log_write(sink->log, repeated || flushing ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING, "%s: %s; will try again",
              sink->destination->name, error->text);

    uint64_t backoff_ns = FIRST_BACKOFF_NS << MIN(sink->failures_in_a_row, 10);
    backoff_ns = MIN(backoff_ns, flushing ? MAX_FLUSH_BACKOFF_NS : MAX_BACKOFF_NS);
    uint64_t now_ns = sink->clock->now_ns(sink->clock);
    /* The jitter keeps a fleet that lost its server at one moment from returning at one moment. */
    uint64_t jitter_ns = random_bits() % (backoff_ns / 2);
    sink->backoff_end_ns = now_ns + backoff_ns / 2 + jitter_ns;
    sink->retry_after_end_ns = retry_after_ns ? now_ns + MIN(retry_after_ns, MAX_RETRY_AFTER_NS) + jitter_ns : 0;
    sink->failures_in_a_row++;

    pthread_mutex_lock(&sink->mutex);
    sink->failed_attempts++;
    /* An attempt that began before the flush did does not count as the flush's own. */
    sink->failed_in_flush |= sink->flushes_seen == sink->flushes;
    pthread_mutex_unlock(&sink->mutex);
}

static void finish(struct sink *sink, struct waiting_batch *waiting, enum fate fate)
{
    if (fate == FATE_DELIVERED) {
        if (sink->failures_in_a_row)
            log_info(sink->log, "%s takes batches again", sink->destination->name);
        pthread_mutex_lock(&sink->mutex);
        sink->last_delivery_ns = sink->clock->wall_ns(sink->clock);
        pthread_mutex_unlock(&sink->mutex);
    }
    sink->failures_in_a_row = 0;
    sink->backoff_end_ns = 0;
    backlog_finish(sink->backlog, waiting, fate);
}

static void handle_failure(struct sink_attempt *own, enum verdict verdict, bool overtaking)
{
    struct sink *sink = own->sink;
    struct waiting_batch *waiting = own->waiting;
    struct attempt *attempt = &own->attempt;
    if (verdict == VERDICT_SERVER_ERROR && waiting->times_overtaken >= MAX_TIMES_OVERTAKEN) {
        settle(attempt, attempt->failed_range, attempt->error.text);
    } else {
        back_off(sink, &attempt->error, attempt->retry_after_ns);
        waiting->server_errors += verdict == VERDICT_SERVER_ERROR;
        sink->may_overtake =
            !overtaking && verdict == VERDICT_SERVER_ERROR && waiting->server_errors >= SUSPECT_SERVER_ERRORS;
    }
    backlog_put_back(sink->backlog, waiting);
}

static bool is_stopping(struct sink *sink)
{
    pthread_mutex_lock(&sink->mutex);
    bool stopping = sink->stopping;
    pthread_mutex_unlock(&sink->mutex);
    return stopping;
}

static void make_attempt(struct sink *sink, struct waiting_batch *waiting, bool overtaking)
{
    struct sink_attempt own = {
        .attempt = {.batch = waiting->batch,
                    .progress = &waiting->progress,
                    .cautious = sink->failures_in_a_row > 0,
                    .cancel_fd = sink->stop_fd,
                    .log = sink->log,
                    .settle = settle},
        .sink = sink,
        .waiting = waiting,
    };
    if (!overtaking) {
        waiting->times_overtaken += sink->suspect_overtaken && waiting->server_errors >= SUSPECT_SERVER_ERRORS;
        sink->suspect_overtaken = false;
    }
    enum verdict verdict = sink->destination->attempt(sink->destination, &own.attempt);
    /* Other credentials can only come from a file, or from a later run that reads the spool. */
    bool hopeless = verdict == VERDICT_DENIED && !sink->destination->has_rotating_credentials && !sink->has_spool;
    if (hopeless || verdict == VERDICT_EXPIRED) {
        note_error(sink, own.attempt.error.text);
        log_error(sink->log, "%s did not take batch %" PRIu64 ": %s", sink->destination->name, waiting->batch->seq,
                  own.attempt.error.text);
        finish(sink, waiting, hopeless ? FATE_REFUSED : FATE_EXPIRED);
    } else if (verdict == VERDICT_ACCEPTED) {
        sink->suspect_overtaken = overtaking;
        finish(sink, waiting, waiting->progress.any_refused ? FATE_REFUSED : FATE_DELIVERED);
    } else if (is_stopping(sink)) {
        backlog_put_back(sink->backlog, waiting);
    } else {
        handle_failure(&own, verdict, overtaking);
    }
}

/* Makes one attempt if one is due. Returns when to look again. */
static uint64_t step(struct sink *sink, bool flushing)
{
    uint64_t now_ns = sink->clock->now_ns(sink->clock);
    bool overtaking = sink->may_overtake;
    sink->may_overtake = false;
    uint64_t due_ns = MAX(sink->retry_after_end_ns, overtaking ? 0 : sink->backoff_end_ns);
    if (due_ns > now_ns)
        return due_ns;
    struct error error;
    struct waiting_batch *waiting = backlog_take(sink->backlog, overtaking ? SUSPECT_SERVER_ERRORS : UINT_MAX, &error);
    if (!waiting && error.text[0])
        back_off(sink, &error, 0);
    if (!waiting)
        return overtaking || error.text[0] ? 0 : CLOCK_NEVER;
    if (!flushing && !overtaking && waiting->not_before_ns > now_ns) {
        due_ns = waiting->not_before_ns;
        backlog_put_back(sink->backlog, waiting);
        return due_ns;
    }
    make_attempt(sink, waiting, overtaking);
    return 0;
}

static void *run(void *argument)
{
    struct sink *sink = argument;
    for (;;) {
        wakeup_clear(sink->ready_fd);
        pthread_mutex_lock(&sink->mutex);
        bool stopping = sink->stopping;
        bool flushing = sink->flushing;
        if (sink->flushes_seen != sink->flushes)
            sink->backoff_end_ns = 0;
        sink->flushes_seen = sink->flushes;
        pthread_mutex_unlock(&sink->mutex);
        if (stopping)
            break;
        uint64_t due_ns = step(sink, flushing);
        wakeup_signal(sink->changed_fd);
        if (due_ns)
            sink->clock->wait(sink->clock, &(struct pollfd){sink->ready_fd, POLLIN, 0}, 1, due_ns);
    }
    /* Here, because closing a TLS connection writes to it, and only this thread is safe from SIGPIPE. */
    if (sink->destination->disconnect)
        sink->destination->disconnect(sink->destination);
    return NULL;
}

struct sink *sink_new(struct destination *destination, const struct sink_config *config, struct error *error)
{
    struct sink *sink = malloc(sizeof(*sink));
    if (!sink) {
        destination->free(destination);
        error_no_memory(error);
        return NULL;
    }
    *sink = (struct sink){.destination = destination,
                          .clock = config->clock,
                          .log = config->backlog.log,
                          .spread_ns = config->spread_ns,
                          .has_spool = config->backlog.spool_root != NULL,
                          .changed_fd = config->changed_fd,
                          .ready_fd = wakeup_new(error),
                          .stop_fd = wakeup_new(error),
                          .mutex = PTHREAD_MUTEX_INITIALIZER};
    struct backlog_config backlog = config->backlog;
    backlog.sink_name = destination->name;
    backlog.ready_fd = sink->ready_fd;
    sink->has_thread = sink->ready_fd >= 0 && sink->stop_fd >= 0 && (sink->backlog = backlog_new(&backlog, error)) &&
                       thread_start(&sink->thread, "quartet-deliver", run, sink, error) == 0;
    if (sink->has_thread)
        return sink;
    sink_free(sink);
    return NULL;
}

void sink_free(struct sink *sink)
{
    if (!sink)
        return;
    if (sink->has_thread) {
        pthread_mutex_lock(&sink->mutex);
        sink->stopping = true;
        pthread_mutex_unlock(&sink->mutex);
        wakeup_signal(sink->stop_fd);
        wakeup_signal(sink->ready_fd);
        pthread_join(sink->thread, NULL);
    }
    backlog_free(sink->backlog);
    file_close(&sink->stop_fd);
    file_close(&sink->ready_fd);
    sink->destination->free(sink->destination);
    pthread_mutex_destroy(&sink->mutex);
    free(sink);
}

void sink_submit(struct sink *sink, struct batch *batch)
{
    uint64_t not_before_ns = sink->spread_ns ? sink->clock->now_ns(sink->clock) + random_bits() % sink->spread_ns : 0;
    backlog_push(sink->backlog, batch, not_before_ns);
}

void sink_set_flushing(struct sink *sink, bool flushing)
{
    pthread_mutex_lock(&sink->mutex);
    sink->flushing = flushing;
    sink->flushes += flushing;
    sink->failed_in_flush = false;
    pthread_mutex_unlock(&sink->mutex);
    wakeup_signal(sink->ready_fd);
}

bool sink_is_flushed(struct sink *sink)
{
    struct sink_status status;
    backlog_read_status(sink->backlog, &status);
    pthread_mutex_lock(&sink->mutex);
    bool failed = sink->failed_in_flush;
    pthread_mutex_unlock(&sink->mutex);
    return !status.queued || (failed && (sink->destination->is_local || status.spooled == status.queued));
}

struct sink_status sink_read_status(struct sink *sink)
{
    struct sink_status status;
    backlog_read_status(sink->backlog, &status);
    snprintf(status.name, sizeof(status.name), "%s", sink->destination->name);
    pthread_mutex_lock(&sink->mutex);
    status.failed_attempts = sink->failed_attempts;
    status.last_delivery_ns = sink->last_delivery_ns;
    snprintf(status.last_error, sizeof(status.last_error), "%s", sink->last_error.text);
    pthread_mutex_unlock(&sink->mutex);
    return status;
}
