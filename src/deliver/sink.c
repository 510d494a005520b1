/*
 * Telling an outage from a batch that the server will not take
 *
 * No status tells them apart: a 429 may be for the rate or for a quota of one service, a 502 or a timeout may come from
 * a server that one profile brings down, and a 403 from a firewall that dislikes a function's name. Only this does:
 * whether the server takes other requests meanwhile.
 *
 *   retried    The oldest batch fails, and the whole sink backs off. Each retry begins behind what failed.
 *   suspected  After some failures, each is followed at once by a probe with another batch.
 *   deferred   It has failed again although the server took something. It now backs off alone, behind all others.
 *              While there is such a batch, each attempt tries all its requests, whichever of them fail.
 *   given up   It still fails after half an hour of tries, while the others arrive. Its failing requests
 *              count as refused.
 *
 * In an outage nothing is taken, so nothing gets past the second step.
 */
#include "deliver/sink.h"

#include <inttypes.h>
#include <stdatomic.h>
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
#define SUSPECT_FAILURES 5
/* After this many failures in a row, a whole run of old batches may be the cause, so probes take the newest. */
#define NEW_PROBE_FAILURES 12
#define MAX_DEFERRAL_NS (300 * NS_PER_S)
#define GIVE_UP_NS (1800 * NS_PER_S)
#define GIVE_UP_ACCEPTED 10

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
    uint64_t accepted; /* requests */
    bool probe_is_due;
    uint32_t probe_item; /* batches are much alike, so a probe begins behind where the suspect failed */

    _Atomic uint64_t failed_attempts;

    pthread_mutex_t mutex;
    bool stopping;
    bool flushing;
    unsigned flushes;
    bool failed_in_flush;
    uint64_t last_delivery_ns;
    struct error last_error;
};

struct sink_attempt {
    struct attempt attempt;
    struct sink *sink;
    struct waiting_batch *waiting;
    bool is_probe;
    bool in_flush;
    bool has_advanced;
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
    if (refusal)
        return;
    own->sink->failures_in_a_row = MIN(own->sink->failures_in_a_row, 1);
    own->sink->accepted++;
    own->waiting->failures = 0;
    own->has_advanced = true;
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
    sink->failed_attempts++;
}

/* There is nothing else to try just now. */
static void note_dead_end(struct sink *sink)
{
    pthread_mutex_lock(&sink->mutex);
    /* An attempt that began before the flush did does not count as the flush's own. */
    sink->failed_in_flush |= sink->flushes_seen == sink->flushes;
    pthread_mutex_unlock(&sink->mutex);
}

static void finish(struct sink *sink, struct waiting_batch *waiting, enum fate fate)
{
    if (fate == FATE_DELIVERED) {
        sink->accepted++;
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

static bool is_hopeless(struct sink *sink, const struct waiting_batch *waiting)
{
    return waiting->deferrals && sink->clock->now_ns(sink->clock) - waiting->deferred_ns >= GIVE_UP_NS &&
           !sink->failures_in_a_row && sink->accepted - waiting->accepted_at_deferral >= GIVE_UP_ACCEPTED;
}

static bool has_deferred(struct sink *sink)
{
    struct sink_status status;
    backlog_read_status(sink->backlog, &status);
    return status.deferred;
}

static void defer(struct sink_attempt *own)
{
    struct sink *sink = own->sink;
    struct waiting_batch *waiting = own->waiting;
    struct attempt *attempt = &own->attempt;
    uint64_t now_ns = sink->clock->now_ns(sink->clock);
    if (!waiting->deferrals) {
        waiting->deferred_ns = now_ns;
        waiting->accepted_at_deferral = sink->accepted;
        log_warning(sink->log, "%s takes other requests but not all of batch %" PRIu64 ", which now goes last: %s",
                    sink->destination->name, attempt->batch->seq, attempt->error.text);
        sink->failures_in_a_row = 0;
        sink->backoff_end_ns = 0;
    } else if (own->has_advanced) {
        waiting->deferred_ns = now_ns;
    } else if (is_hopeless(sink, waiting)) {
        settle(attempt, attempt->failed_range, attempt->error.text);
        return;
    } else if (sink_has_only_deferred(sink)) {
        note_dead_end(sink);
    }
    note_error(sink, attempt->error.text);
    sink->failed_attempts++;
    uint64_t asked_ns = MIN(attempt->retry_after_ns, MAX_RETRY_AFTER_NS);
    uint64_t pause_ns = FIRST_BACKOFF_NS << MIN(waiting->deferrals, 12);
    waiting->not_before_ns = now_ns + MAX(asked_ns, MIN(pause_ns, MAX_DEFERRAL_NS));
    waiting->flush_not_before_ns = now_ns + MAX(asked_ns, MIN(pause_ns, MAX_FLUSH_BACKOFF_NS));
    waiting->deferrals++;
}

/* A flush has no time for several failures. Nor has a sink whose server fails the same part of every batch. */
static bool is_suspect(const struct sink_attempt *own)
{
    return own->waiting->failures >= (has_deferred(own->sink) || own->in_flush ? 1 : SUSPECT_FAILURES);
}

static void handle_failure(struct sink_attempt *own, enum verdict verdict)
{
    struct sink *sink = own->sink;
    struct waiting_batch *waiting = own->waiting;
    struct attempt *attempt = &own->attempt;
    bool may_be_cause = verdict != VERDICT_UNAVAILABLE || attempt->was_sent;
    /* Accepted requests of its own start its count again, so a rate limit alone defers nothing. */
    bool was_overtaken = waiting->failures && sink->accepted != waiting->accepted_at_failure;
    if (may_be_cause) {
        waiting->failures++;
        waiting->accepted_at_failure = sink->accepted;
        waiting->resume_item = attempt->resume_item;
    }
    bool suspect = may_be_cause && is_suspect(own);
    if (may_be_cause &&
        (waiting->deferrals || (suspect && was_overtaken) || (attempt->tries_all && own->has_advanced))) {
        defer(own);
    } else {
        back_off(sink, &attempt->error, attempt->retry_after_ns);
        sink->probe_is_due = suspect && !own->is_probe;
        sink->probe_item = waiting->resume_item;
        /* A probe of which a part arrived has shown the server to be up. */
        if (own->is_probe && own->has_advanced)
            sink->backoff_end_ns = 0;
        else if (!sink->probe_is_due)
            note_dead_end(sink);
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

static void make_attempt(struct sink *sink, struct waiting_batch *waiting, bool is_probe, bool in_flush)
{
    struct sink_attempt own = {
        .attempt = {.batch = waiting->batch,
                    .progress = &waiting->progress,
                    .cautious = sink->failures_in_a_row || waiting->deferrals,
                    .tries_all = !sink->failures_in_a_row && has_deferred(sink) && !is_hopeless(sink, waiting),
                    .first_item = is_probe && !waiting->resume_item ? sink->probe_item : waiting->resume_item,
                    .cancel_fd = sink->stop_fd,
                    .log = sink->log,
                    .settle = settle},
        .sink = sink,
        .waiting = waiting,
        .is_probe = is_probe,
        .in_flush = in_flush,
    };
    enum verdict verdict = sink->destination->attempt(sink->destination, &own.attempt);
    /* Other credentials can only come from a file, or from a later run that reads the spool. */
    bool denied = verdict == VERDICT_DENIED && !sink->destination->has_rotating_credentials && !sink->has_spool;
    if (denied || verdict == VERDICT_EXPIRED) {
        note_error(sink, own.attempt.error.text);
        log_error(sink->log, "%s did not take batch %" PRIu64 ": %s", sink->destination->name, waiting->batch->seq,
                  own.attempt.error.text);
        finish(sink, waiting, denied ? FATE_REFUSED : FATE_EXPIRED);
    } else if (verdict == VERDICT_ACCEPTED) {
        finish(sink, waiting, waiting->progress.any_refused ? FATE_REFUSED : FATE_DELIVERED);
    } else if (is_stopping(sink)) {
        backlog_put_back(sink->backlog, waiting);
    } else {
        handle_failure(&own, verdict);
    }
}

/* A deferred batch is not tried during an outage or behind a backlog, so that time says nothing against it. */
static void discount_lateness(struct waiting_batch *waiting, uint64_t now_ns)
{
    if (!waiting->deferrals || now_ns <= waiting->not_before_ns)
        return;
    waiting->deferred_ns += now_ns - waiting->not_before_ns;
    waiting->not_before_ns = now_ns;
}

/* Makes one attempt if one is due. Returns when to look again. */
static uint64_t step(struct sink *sink, bool flushing)
{
    uint64_t now_ns = sink->clock->now_ns(sink->clock);
    bool is_probe = sink->probe_is_due;
    uint64_t due_ns = MAX(sink->retry_after_end_ns, is_probe ? 0 : sink->backoff_end_ns);
    if (due_ns > now_ns) {
        if (is_probe)
            note_dead_end(sink);
        return due_ns;
    }
    sink->probe_is_due = false;
    enum backlog_choice probe = sink->failures_in_a_row < NEW_PROBE_FAILURES ? BACKLOG_OLD_PROBE : BACKLOG_NEW_PROBE;
    enum backlog_choice next = flushing ? BACKLOG_NEXT_IN_FLUSH : BACKLOG_NEXT;
    struct error error;
    struct waiting_batch *waiting = backlog_take(sink->backlog, is_probe ? probe : next, &error);
    if (!waiting) {
        if (error.text[0])
            back_off(sink, &error, 0);
        if (!is_probe && !error.text[0])
            return CLOCK_NEVER;
        note_dead_end(sink);
        return 0;
    }
    due_ns = is_probe ? 0 : flushing ? waiting->flush_not_before_ns : waiting->not_before_ns;
    if (due_ns > now_ns) {
        backlog_put_back(sink->backlog, waiting);
        return due_ns;
    }
    discount_lateness(waiting, now_ns);
    make_attempt(sink, waiting, is_probe, flushing);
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

bool sink_has_only_deferred(struct sink *sink)
{
    struct sink_status status;
    backlog_read_status(sink->backlog, &status);
    return status.queued == status.deferred;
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
