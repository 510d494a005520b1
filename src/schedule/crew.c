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
#include "schedule/crew.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/thread.h"
#include "model/sample_set.h"

struct member {
    struct crew *crew;
    enum profile_kind kind;
    struct collector *collector;
    pthread_t thread;
    int wakeup_fd;
};

struct crew {
    struct collector_config config;
    struct crew_events events;
    struct member members[PROFILE_COUNT];

    pthread_mutex_t mutex; /* guards all below */
    pthread_cond_t done;
    struct window window;
    unsigned working; /* this and the next two hold a PROFILE_BIT for each member */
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

static void add_standing_gaps(struct crew *crew, const struct closed_window *closed)
{
    if (closed_window_coverage(closed))
        engine_copy_gaps(crew->config.engine, &closed->window, closed_window_coverage(closed));
}

/* A member runs with the mutex held, and each of its steps lets go of it around the work. */

static uint64_t horizon_ns(struct crew *crew)
{
    uint64_t now_ns = crew->config.clock->now_ns(crew->config.clock);
    return MIN(now_ns, crew->window.end_ns);
}

static void give_up(struct member *member, const struct error *cause)
{
    struct crew *crew = member->crew;
    crew->working &= ~PROFILE_BIT(member->kind);
    pthread_mutex_unlock(&crew->mutex);
    crew->events.failed(crew->events.context, member->kind, cause);
    pthread_mutex_lock(&crew->mutex);
}

static void close_part(struct member *member)
{
    struct crew *crew = member->crew;
    unsigned bit = PROFILE_BIT(member->kind);
    if (crew->working & bit) {
        struct window window = crew->result.window;
        uint64_t until_ns = horizon_ns(crew);
        struct error error;
        pthread_mutex_unlock(&crew->mutex);
        struct sample_set *set = member->collector->ops->close(member->collector, &window, until_ns, &error);
        pthread_mutex_lock(&crew->mutex);
        crew->result.sets[member->kind] = set;
        if (!set && error.code == ENOMEM)
            crew->result.is_incomplete = true;
        else if (!set)
            give_up(member, &error);
    }
    /* The last one hands the window on before its bit clears, so that the next window cannot overtake it. */
    if (crew->closing == bit) {
        struct closed_window closed = crew->result;
        pthread_mutex_unlock(&crew->mutex);
        add_standing_gaps(crew, &closed);
        crew->events.closed(crew->events.context, &closed);
        pthread_mutex_lock(&crew->mutex);
        pthread_cond_broadcast(&crew->done);
    }
    crew->closing &= ~bit;
}

static void peek_part(struct member *member)
{
    struct crew *crew = member->crew;
    if (crew->working & PROFILE_BIT(member->kind)) {
        struct window window = crew->result.window;
        struct error error;
        pthread_mutex_unlock(&crew->mutex);
        struct sample_set *set = member->collector->ops->peek(member->collector, &window, &error);
        pthread_mutex_lock(&crew->mutex);
        crew->result.sets[member->kind] = set;
        if (!set)
            crew->peek_error = error;
    }
    crew->peeking &= ~PROFILE_BIT(member->kind);
    pthread_cond_broadcast(&crew->done);
}

static void drain_and_wait(struct member *member)
{
    struct crew *crew = member->crew;
    struct window window = crew->window;
    bool is_enabled = window.profiles & crew->working & PROFILE_BIT(member->kind);
    uint64_t until_ns = horizon_ns(crew);
    pthread_mutex_unlock(&crew->mutex);

    struct error error;
    int status = is_enabled ? member->collector->ops->drain(member->collector, &window, until_ns, &error) : 0;
    /* Without memory the records stay in the buffer, until the next turn. */
    bool can_go_on = status == 0 || error.code == ENOMEM;
    if (can_go_on) {
        /* Past the end the buffer stays readable with the next window's records, so it must not be watched. */
        bool has_more = is_enabled && until_ns < window.end_ns;
        struct pollfd fds[] = {{.fd = member->wakeup_fd, .events = POLLIN},
                               {.fd = has_more && status == 0 ? member->collector->fd : -1, .events = POLLIN}};
        crew->config.clock->wait(crew->config.clock, fds, ARRAY_LENGTH(fds),
                                 has_more ? MIN(until_ns + COLLECTOR_DRAIN_NS, window.end_ns) : CLOCK_NEVER);
        if (fds[0].revents)
            wakeup_clear(member->wakeup_fd);
    }
    pthread_mutex_lock(&crew->mutex);
    if (!can_go_on)
        give_up(member, &error);
}

static void *run_member(void *argument)
{
    struct member *member = argument;
    struct crew *crew = member->crew;
    pthread_mutex_lock(&crew->mutex);
    while (!crew->is_quitting) {
        if (crew->closing & PROFILE_BIT(member->kind))
            close_part(member);
        else if (crew->peeking & PROFILE_BIT(member->kind))
            peek_part(member);
        else
            drain_and_wait(member);
    }
    pthread_mutex_unlock(&crew->mutex);
    return NULL;
}

struct crew *crew_new(const struct collector_config *config, struct crew_events events, struct error *error)
{
    struct crew *crew = malloc(sizeof(*crew));
    if (!crew) {
        error_no_memory(error);
        return NULL;
    }
    *crew = (struct crew){
        .config = *config,
        .events = events,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .done = PTHREAD_COND_INITIALIZER,
        .window = {.end_ns = CLOCK_NEVER},
    };
    return crew;
}

int crew_add(struct crew *crew, enum profile_kind kind, struct error *error)
{
    struct member *member = &crew->members[kind];
    *member = (struct member){.crew = crew, .kind = kind, .wakeup_fd = wakeup_new(error)};
    if (member->wakeup_fd < 0)
        return -1;
    char name[16];
    snprintf(name, sizeof(name), "quartet-%s", profile_formats[kind].name);
    member->collector = collector_new(kind, &crew->config, error);
    if (!member->collector || thread_start(&member->thread, name, run_member, member, error)) {
        if (member->collector)
            member->collector->ops->destroy(member->collector);
        member->collector = NULL;
        file_close(&member->wakeup_fd);
        return -1;
    }
    pthread_mutex_lock(&crew->mutex);
    crew->working |= PROFILE_BIT(kind);
    pthread_mutex_unlock(&crew->mutex);
    return 0;
}

static void wake(struct crew *crew, unsigned profiles)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        if (profiles & PROFILE_BIT(kind) && crew->members[kind].collector)
            wakeup_signal(crew->members[kind].wakeup_fd);
}

void crew_free(struct crew *crew)
{
    if (!crew)
        return;
    crew_hold(crew);
    crew->is_quitting = true;
    crew_resume(crew);
    wake(crew, PROFILES_ALL);
    for (int kind = PROFILE_COUNT - 1; kind >= 0; kind--) {
        struct member *member = &crew->members[kind];
        if (!member->collector)
            continue;
        pthread_join(member->thread, NULL);
        member->collector->ops->destroy(member->collector);
        file_close(&member->wakeup_fd);
    }
    pthread_cond_destroy(&crew->done);
    pthread_mutex_destroy(&crew->mutex);
    free(crew);
}

uint64_t crew_hold(struct crew *crew)
{
    pthread_mutex_lock(&crew->mutex);
    while (crew->closing)
        pthread_cond_wait(&crew->done, &crew->mutex);
    return crew->config.clock->now_ns(crew->config.clock);
}

void crew_resume(struct crew *crew)
{
    pthread_mutex_unlock(&crew->mutex);
}

void crew_wait_until_closed(struct crew *crew)
{
    crew_hold(crew);
    crew_resume(crew);
}

void crew_hand_over(struct crew *crew, const struct closed_window *ended, const struct window *next)
{
    crew->result = *ended;
    crew->closing = ended->window.profiles;
    crew->window = *next;
    crew_resume(crew);
    wake(crew, ended->window.profiles | next->profiles);
}

int crew_peek(struct crew *crew, struct closed_window *snapshot, struct error *error)
{
    crew->result = *snapshot;
    crew->peeking = snapshot->window.profiles;
    crew->peek_error.text[0] = '\0';
    wake(crew, crew->peeking);
    while (crew->peeking)
        pthread_cond_wait(&crew->done, &crew->mutex);
    *snapshot = crew->result;
    add_standing_gaps(crew, snapshot);
    int status = crew->peek_error.text[0] ? error_set(error, "%s", crew->peek_error.text) : 0;
    crew_resume(crew);
    if (status)
        closed_window_free_sets(snapshot);
    return status;
}
