/*
 * The hand-over between two windows
 *
 * Each collector drains up to a horizon: the present, or the open window's end if that is earlier. It reads the
 * horizon under the mutex. So whoever holds the mutex and reads the clock has a time that no collector has passed, and
 * can end the window there without cutting any record twice.
 *
 *   scheduler        holds (once the previous window is closed), has the engine open the next window, swaps the two
 *                    windows here, and lets go; it never waits for this close
 *   each collector   drains up to the end, and builds its set outside the mutex; then it starts on the new window,
 *                    whose records have waited in its buffer, whether or not the others are done
 *   the last one     adds the standing gaps and hands all sets on
 *
 * One window closes at a time, so they are handed on in order. A slow collector delays its window's batch and, after a
 * whole period, the next hand-over; that window still ends when it was planned to. A peek uses the same slots, and so
 * never overlaps a close.
 */
#include "schedule/collector_threads.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/thread.h"
#include "model/sample_set.h"

struct collector_thread {
    struct collector_threads *collector_threads;
    enum profile_kind kind;
    struct collector *collector;
    pthread_t thread;
    int wakeup_fd;
};

struct collector_threads {
    struct collector_config config;
    struct collector_threads_events events;
    struct collector_thread threads[PROFILE_COUNT];

    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t done;
    struct window window;
    unsigned working; /* this and the next two hold a PROFILE_BIT for each collector */
    unsigned closing;
    unsigned peeking;
    struct closed_window result; /* of the close or the peek; they never overlap */
    struct error peek_error;
    bool is_quitting;
};

struct coverage *closed_window_coverage(const struct closed_window *closed)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (closed->sets[kind])
            return sample_set_coverage(closed->sets[kind]);
    }
    return NULL;
}

static void add_standing_gaps(struct collector_threads *collector_threads, const struct closed_window *closed)
{
    if (closed_window_coverage(closed))
        engine_copy_gaps(collector_threads->config.engine, &closed->window, closed_window_coverage(closed));
}

/* A collector's thread runs with the mutex held, and each of its steps lets go of it around the work. */

static uint64_t horizon_ns(struct collector_threads *collector_threads)
{
    uint64_t now_ns = collector_threads->config.clock->now_ns(collector_threads->config.clock);
    return MIN(now_ns, collector_threads->window.end_ns);
}

static void give_up(struct collector_thread *collector_thread, const struct error *cause)
{
    struct collector_threads *collector_threads = collector_thread->collector_threads;
    collector_threads->working &= ~PROFILE_BIT(collector_thread->kind);
    pthread_mutex_unlock(&collector_threads->mutex);
    collector_threads->events.failed(collector_threads->events.context, collector_thread->kind, cause);
    pthread_mutex_lock(&collector_threads->mutex);
}

static void close_part(struct collector_thread *collector_thread)
{
    struct collector_threads *collector_threads = collector_thread->collector_threads;
    unsigned bit = PROFILE_BIT(collector_thread->kind);
    if (collector_threads->working & bit) {
        struct window window = collector_threads->result.window;
        uint64_t until_ns = horizon_ns(collector_threads);
        struct error error;
        pthread_mutex_unlock(&collector_threads->mutex);
        struct sample_set *set =
            collector_thread->collector->ops->close(collector_thread->collector, &window, until_ns, &error);
        pthread_mutex_lock(&collector_threads->mutex);
        collector_threads->result.sets[collector_thread->kind] = set;
        if (!set && error.code == ENOMEM)
            collector_threads->result.is_incomplete = true;
        else if (!set)
            give_up(collector_thread, &error);
    }
    /* The last one hands the window on before its bit clears, so that the next window cannot overtake it. */
    if (collector_threads->closing == bit) {
        struct closed_window closed = collector_threads->result;
        pthread_mutex_unlock(&collector_threads->mutex);
        add_standing_gaps(collector_threads, &closed);
        collector_threads->events.closed(collector_threads->events.context, &closed);
        pthread_mutex_lock(&collector_threads->mutex);
        pthread_cond_broadcast(&collector_threads->done);
    }
    collector_threads->closing &= ~bit;
}

static void peek_part(struct collector_thread *collector_thread)
{
    struct collector_threads *collector_threads = collector_thread->collector_threads;
    if (collector_threads->working & PROFILE_BIT(collector_thread->kind)) {
        struct window window = collector_threads->result.window;
        struct error error;
        pthread_mutex_unlock(&collector_threads->mutex);
        struct sample_set *set = collector_thread->collector->ops->peek(collector_thread->collector, &window, &error);
        pthread_mutex_lock(&collector_threads->mutex);
        collector_threads->result.sets[collector_thread->kind] = set;
        if (!set)
            collector_threads->peek_error = error;
    }
    collector_threads->peeking &= ~PROFILE_BIT(collector_thread->kind);
    pthread_cond_broadcast(&collector_threads->done);
}

static void drain_and_wait(struct collector_thread *collector_thread)
{
    struct collector_threads *collector_threads = collector_thread->collector_threads;
    struct window window = collector_threads->window;
    bool is_enabled = window.profiles & collector_threads->working & PROFILE_BIT(collector_thread->kind);
    uint64_t until_ns = horizon_ns(collector_threads);
    pthread_mutex_unlock(&collector_threads->mutex);

    struct error error;
    int status = is_enabled
                     ? collector_thread->collector->ops->drain(collector_thread->collector, &window, until_ns, &error)
                     : 0;
    /* Without memory the records stay in the buffer, until the next turn. */
    bool can_go_on = status == 0 || error.code == ENOMEM;
    if (can_go_on) {
        /* Past the end the buffer stays readable with the next window's records, so it must not be watched. */
        bool has_more = is_enabled && until_ns < window.end_ns;
        struct pollfd fds[] = {
            {.fd = collector_thread->wakeup_fd, .events = POLLIN},
            {.fd = has_more && status == 0 ? collector_thread->collector->fd : -1, .events = POLLIN}};
        collector_threads->config.clock->wait(collector_threads->config.clock, fds, ARRAY_LENGTH(fds),
                                              has_more ? MIN(until_ns + COLLECTOR_DRAIN_NS, window.end_ns)
                                                       : CLOCK_NEVER);
        if (fds[0].revents)
            wakeup_clear(collector_thread->wakeup_fd);
    }
    pthread_mutex_lock(&collector_threads->mutex);
    if (!can_go_on)
        give_up(collector_thread, &error);
}

static void *run_collector(void *argument)
{
    struct collector_thread *collector_thread = argument;
    struct collector_threads *collector_threads = collector_thread->collector_threads;
    pthread_mutex_lock(&collector_threads->mutex);
    while (!collector_threads->is_quitting) {
        if (collector_threads->closing & PROFILE_BIT(collector_thread->kind))
            close_part(collector_thread);
        else if (collector_threads->peeking & PROFILE_BIT(collector_thread->kind))
            peek_part(collector_thread);
        else
            drain_and_wait(collector_thread);
    }
    pthread_mutex_unlock(&collector_threads->mutex);
    return NULL;
}

struct collector_threads *collector_threads_new(const struct collector_config *config,
                                                struct collector_threads_events events, struct error *error)
{
    struct collector_threads *collector_threads = malloc(sizeof(*collector_threads));
    if (!collector_threads) {
        error_no_memory(error);
        return NULL;
    }
    *collector_threads = (struct collector_threads){
        .config = *config,
        .events = events,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .done = PTHREAD_COND_INITIALIZER,
        .window = {.end_ns = CLOCK_NEVER},
    };
    return collector_threads;
}

int collector_threads_add(struct collector_threads *collector_threads, enum profile_kind kind, struct error *error)
{
    struct collector_thread *collector_thread = &collector_threads->threads[kind];
    *collector_thread =
        (struct collector_thread){.collector_threads = collector_threads, .kind = kind, .wakeup_fd = wakeup_new(error)};
    if (collector_thread->wakeup_fd < 0)
        return -1;
    char name[16];
    snprintf(name, sizeof(name), "quartet-%s", profile_formats[kind].name);
    collector_thread->collector = collector_new(kind, &collector_threads->config, error);
    if (!collector_thread->collector ||
        thread_start(&collector_thread->thread, name, run_collector, collector_thread, error)) {
        if (collector_thread->collector)
            collector_thread->collector->ops->destroy(collector_thread->collector);
        collector_thread->collector = NULL;
        file_close(&collector_thread->wakeup_fd);
        return -1;
    }
    pthread_mutex_lock(&collector_threads->mutex);
    collector_threads->working |= PROFILE_BIT(kind);
    pthread_mutex_unlock(&collector_threads->mutex);
    return 0;
}

static void wake(struct collector_threads *collector_threads, unsigned profiles)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        if (profiles & PROFILE_BIT(kind) && collector_threads->threads[kind].collector)
            wakeup_signal(collector_threads->threads[kind].wakeup_fd);
}

void collector_threads_free(struct collector_threads *collector_threads)
{
    if (!collector_threads)
        return;
    collector_threads_hold(collector_threads);
    collector_threads->is_quitting = true;
    collector_threads_resume(collector_threads);
    wake(collector_threads, PROFILES_ALL);
    for (int kind = PROFILE_COUNT - 1; kind >= 0; kind--) {
        struct collector_thread *collector_thread = &collector_threads->threads[kind];
        if (!collector_thread->collector)
            continue;
        pthread_join(collector_thread->thread, NULL);
        collector_thread->collector->ops->destroy(collector_thread->collector);
        file_close(&collector_thread->wakeup_fd);
    }
    pthread_cond_destroy(&collector_threads->done);
    pthread_mutex_destroy(&collector_threads->mutex);
    free(collector_threads);
}

uint64_t collector_threads_hold(struct collector_threads *collector_threads)
{
    pthread_mutex_lock(&collector_threads->mutex);
    while (collector_threads->closing)
        pthread_cond_wait(&collector_threads->done, &collector_threads->mutex);
    return collector_threads->config.clock->now_ns(collector_threads->config.clock);
}

void collector_threads_resume(struct collector_threads *collector_threads)
{
    pthread_mutex_unlock(&collector_threads->mutex);
}

void collector_threads_wait_until_closed(struct collector_threads *collector_threads)
{
    collector_threads_hold(collector_threads);
    collector_threads_resume(collector_threads);
}

void collector_threads_hand_over(struct collector_threads *collector_threads, const struct closed_window *ended,
                                 const struct window *next)
{
    collector_threads->result = *ended;
    collector_threads->closing = ended->window.profiles;
    collector_threads->window = *next;
    collector_threads_resume(collector_threads);
    wake(collector_threads, ended->window.profiles | next->profiles);
}

int collector_threads_peek(struct collector_threads *collector_threads, struct closed_window *snapshot,
                           struct error *error)
{
    collector_threads->result = *snapshot;
    collector_threads->peeking = snapshot->window.profiles;
    collector_threads->peek_error.text[0] = '\0';
    wake(collector_threads, collector_threads->peeking);
    while (collector_threads->peeking)
        pthread_cond_wait(&collector_threads->done, &collector_threads->mutex);
    *snapshot = collector_threads->result;
    add_standing_gaps(collector_threads, snapshot);
    int status = collector_threads->peek_error.text[0] ? error_set(error, "%s", collector_threads->peek_error.text) : 0;
    collector_threads_resume(collector_threads);
    if (status)
        closed_window_free_sets(snapshot);
    return status;
}
