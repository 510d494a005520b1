/*
 * Who ends a window
 *
 * The timer thread does when it is due, and a command's thread does to change a setting or to stop. Either takes
 * `turn`, holds the collectors (see the head of collector_threads.c), and calls hand_over, which is the only place
 * where a window ends. The next one starts at that same nanosecond, so no time lies between two windows or in both. A
 * pause is a window without profiles.
 *
 * A window's planned end is given to the engine and the collectors when it opens, and they stop there by themselves.
 * So a timer that wakes late moves no sample: it ends the window at the planned time. For the same reason a command
 * that finds the window overdue first ends it there, and then cuts the next one.
 */
#include "schedule/scheduler.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

#include "base/cpu_tally.h"
#include "base/file.h"
#include "base/thread.h"
#include "schedule/collector_threads.h"

struct scheduler {
    struct scheduler_config config;
    struct engine *engine;
    struct clock *clock;
    struct timeline *timeline;
    struct collector_threads *collector_threads;
    atomic_uint failed;
    int wakeup_fd;
    pthread_t thread;
    bool has_thread;

    /* Whoever holds it, the timer thread or a caller, may end the window. Guards all below. */
    pthread_mutex_t turn;
    struct settings settings;
    struct window window;
    uint64_t wall_start_ns;
    unsigned attached;
    uint64_t disabled_since_ns[PROFILE_COUNT];
    bool has_ended;
    struct governor *governor;
    struct rates rates;
    uint64_t governed_ns;
    uint32_t frequency_hz; /* the engine's, which the governor may have lowered */
    uint32_t asked_hz;     /* when the window opened; both others change just before it ends */
};

static void on_closed(void *context, struct closed_window *closed)
{
    struct scheduler *scheduler = context;
    bool has_set = closed->is_incomplete;
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        has_set |= closed->sets[kind] != NULL;
    if (!has_set || closed->window.end_ns == closed->window.start_ns) {
        closed_window_free_sets(closed);
        return;
    }
    closed->seq = scheduler->timeline->next_seq++;
    scheduler->config.events.closed(scheduler->config.events.context, closed);
}

static void on_failed(void *context, enum profile_kind kind, const struct error *cause)
{
    struct scheduler *scheduler = context;
    scheduler->failed |= PROFILE_BIT(kind);
    scheduler->config.events.failed(scheduler->config.events.context, kind, cause);
    wakeup_signal(scheduler->wakeup_fd);
}

static unsigned usable_profiles(struct scheduler *scheduler)
{
    return scheduler->config.profiles & ~scheduler->failed;
}

static int attach(struct scheduler *scheduler, enum profile_kind kind, struct error *error)
{
    if (engine_attach(scheduler->engine, kind, error))
        return -1;
    scheduler->attached |= PROFILE_BIT(kind);
    scheduler->disabled_since_ns[kind] = scheduler->clock->now_ns(scheduler->clock);
    return 0;
}

static void govern(struct scheduler *scheduler, uint64_t now_ns)
{
    struct cost_reading reading = {.time_ns = now_ns,
                                   .threads_ns = cpu_tally_ns(TALLY_THREADS),
                                   .child_ns = cpu_tally_ns(TALLY_CHILDREN),
                                   .cpu_count = (unsigned)get_nprocs(),
                                   .cpu_period_ns = NS_PER_S / scheduler->window.frequency_hz,
                                   .rates = scheduler->rates,
                                   .is_paused = !scheduler->window.profiles};
    reading.rates.of[COST_CPU_SAMPLES] = MIN((double)scheduler->window.frequency_hz / scheduler->asked_hz, 1);
    reading.has_looks = engine_read_cost(scheduler->engine, &reading.engine);
    if (!reading.has_looks)
        reading.sampling_ns = collector_threads_cpu_ns(scheduler->collector_threads, PROFILE_CPU);
    scheduler->rates = governor_update(scheduler->governor, &reading);
    scheduler->governed_ns = now_ns;
    engine_set_rates(scheduler->engine, &scheduler->rates);
}

static int set_frequency(struct scheduler *scheduler, uint32_t frequency_hz, struct error *error)
{
    if (frequency_hz != scheduler->frequency_hz && engine_set_frequency(scheduler->engine, frequency_hz, error))
        return -1;
    scheduler->frequency_hz = frequency_hz;
    return 0;
}

/* A window has one frequency, so this comes between two. Small changes are not worth it. */
static void govern_frequency(struct scheduler *scheduler)
{
    uint32_t asked_hz = scheduler->settings.frequency_hz, now_hz = scheduler->frequency_hz;
    uint32_t wanted_hz = MAX((uint32_t)(asked_hz * scheduler->rates.of[COST_CPU_SAMPLES]), 1);
    if (wanted_hz == asked_hz || wanted_hz < now_hz - now_hz / 8 || wanted_hz > now_hz + now_hz / 4)
        set_frequency(scheduler, wanted_hz, NULL);
}

/* Ends the window at `end_ns` and opens the next there, to last at least `slack_ns` from now. The collector threads are
 * held, and are let go. */
static void hand_over(struct scheduler *scheduler, uint64_t end_ns, uint64_t now_ns, uint64_t slack_ns,
                      unsigned profiles)
{
    struct closed_window ended = {.window = scheduler->window, .wall_start_ns = scheduler->wall_start_ns};
    ended.window.end_ns = end_ns;
    govern(scheduler, now_ns);
    ended.cost = governor_cost(scheduler->governor, true);
    uint64_t wall_start_ns = timeline_wall_ns(scheduler->timeline, end_ns);
    struct settings settings = scheduler->settings;
    settings.enabled = profiles & usable_profiles(scheduler);

    ended.window.next_profiles = settings.enabled;
    struct window next = {.start_ns = end_ns,
                          .end_ns = CLOCK_NEVER,
                          .profiles = settings.enabled,
                          .frequency_hz = scheduler->frequency_hz};
    if (next.profiles)
        next.end_ns = timeline_plan_end(scheduler->timeline, end_ns, now_ns + slack_ns, settings.period_ns,
                                        ended.window.profiles);
    engine_open_window(scheduler->engine, &next);
    collector_threads_hand_over(scheduler->collector_threads, &ended, &next);

    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        if (ended.window.profiles & PROFILE_BIT(kind))
            scheduler->disabled_since_ns[kind] = now_ns;
    scheduler->window = next;
    scheduler->asked_hz = settings.frequency_hz;
    scheduler->wall_start_ns = wall_start_ns;
    scheduler->config.events.opened(scheduler->config.events.context, &settings, wall_start_ns);
}

/* Holds the collector threads at a time that lies inside the open window, which takes a hand-over if that is overdue.
 * The exception is the window that the duration ends: the time is then its end. */
static uint64_t hold_inside_window(struct scheduler *scheduler)
{
    for (uint64_t first_ns = 0;;) {
        uint64_t now_ns = collector_threads_hold(scheduler->collector_threads);
        uint64_t end_ns = scheduler->window.end_ns;
        if (now_ns < end_ns || end_ns == scheduler->timeline->stop_at_ns)
            return MIN(now_ns, end_ns);
        /* Where a close takes longer than a window lasts, the next is overdue too. So each is planned further ahead. */
        first_ns = first_ns ? first_ns : now_ns;
        hand_over(scheduler, end_ns, now_ns, 2 * (now_ns - first_ns), scheduler->window.profiles);
    }
}

/* Opens a pause for good, and waits for the last window. */
static void close_last_window(struct scheduler *scheduler, bool ended_by_exit)
{
    scheduler->has_ended = true;
    wakeup_signal(scheduler->wakeup_fd);
    uint64_t end_ns = hold_inside_window(scheduler);
    scheduler->window.ended_by_exit = ended_by_exit;
    hand_over(scheduler, end_ns, end_ns, 0, 0);
    collector_threads_wait_until_closed(scheduler->collector_threads);
}

static void end_by_itself(struct scheduler *scheduler, enum end_reason reason, const struct error *cause)
{
    close_last_window(scheduler, reason == END_TARGETS_GONE);
    scheduler->config.events.ended(scheduler->config.events.context, reason, cause);
}

static int refuse_after_end(struct error *error)
{
    return error_set(error, "profiling has ended");
}

/* Opens a window with these settings now. After a failure the open window goes on. */
static int apply(struct scheduler *scheduler, struct settings settings, struct error *error)
{
    if (settings.frequency_hz != scheduler->settings.frequency_hz &&
        set_frequency(scheduler, settings.frequency_hz, error))
        return -1;
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        struct error cause;
        if (settings.enabled & usable_profiles(scheduler) & ~scheduler->attached & PROFILE_BIT(kind) &&
            attach(scheduler, kind, &cause))
            on_failed(scheduler, kind, &cause);
    }
    uint64_t now_ns = hold_inside_window(scheduler);
    if (now_ns >= scheduler->timeline->stop_at_ns) {
        collector_threads_resume(scheduler->collector_threads);
        return refuse_after_end(error);
    }
    scheduler->settings = settings;
    hand_over(scheduler, now_ns, now_ns, 0, settings.enabled);
    return 0;
}

static uint64_t detach_due_ns(struct scheduler *scheduler, enum profile_kind kind)
{
    bool is_idle = scheduler->attached & ~scheduler->window.profiles & PROFILE_BIT(kind);
    return is_idle ? scheduler->disabled_since_ns[kind] + SCHEDULER_DETACH_NS : CLOCK_NEVER;
}

/* Only one, because each can take a tenth of a second and a command may be waiting for its turn. */
static bool detach_one_if_due(struct scheduler *scheduler, uint64_t now_ns)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (detach_due_ns(scheduler, kind) <= now_ns) {
            collector_threads_wait_until_closed(scheduler->collector_threads);
            engine_detach(scheduler->engine, kind);
            scheduler->attached &= ~PROFILE_BIT(kind);
            return true;
        }
    }
    return false;
}

static uint64_t governing_due_ns(struct scheduler *scheduler)
{
    const struct governor_config *config = &scheduler->config.governor;
    unsigned fixed = config->is_asked_for ? 0 : PROFILE_BIT(PROFILE_CPU);
    bool governs = config->limit > 0 && scheduler->window.profiles & ~fixed;
    return governs ? scheduler->governed_ns + GOVERNOR_TICK_NS : CLOCK_NEVER;
}

static int do_what_is_due(struct scheduler *scheduler, bool targets_are_gone, struct error *error)
{
    struct timeline *timeline = scheduler->timeline;
    uint64_t now_ns = scheduler->clock->now_ns(scheduler->clock);
    if (!usable_profiles(scheduler))
        return error_set(error, "every collector has failed");

    if (targets_are_gone || now_ns >= timeline->stop_at_ns) {
        end_by_itself(scheduler, targets_are_gone ? END_TARGETS_GONE : END_DURATION, NULL);
    } else if (now_ns >= scheduler->window.end_ns) {
        govern_frequency(scheduler);
        now_ns = collector_threads_hold(scheduler->collector_threads);
        hand_over(scheduler, scheduler->window.end_ns, now_ns, 0, scheduler->window.profiles);
    } else if (now_ns >= timeline->enable_at_ns) {
        struct settings settings = scheduler->settings;
        settings.enabled = scheduler->config.profiles;
        timeline->enable_at_ns = CLOCK_NEVER;
        return apply(scheduler, settings, error);
    } else if (now_ns >= governing_due_ns(scheduler)) {
        govern(scheduler, now_ns);
    } else {
        detach_one_if_due(scheduler, now_ns);
    }
    return 0;
}

static uint64_t next_due_ns(struct scheduler *scheduler)
{
    uint64_t due_ns = MIN(scheduler->timeline->stop_at_ns, scheduler->timeline->enable_at_ns);
    due_ns = MIN(due_ns, MIN(scheduler->window.end_ns, governing_due_ns(scheduler)));
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        due_ns = MIN(due_ns, detach_due_ns(scheduler, kind));
    return due_ns;
}

static void *run_timer(void *argument)
{
    struct scheduler *scheduler = argument;
    struct pollfd fds[] = {{.fd = scheduler->wakeup_fd, .events = POLLIN},
                           {.fd = engine_targets_gone_fd(scheduler->engine), .events = POLLIN}};
    pthread_mutex_lock(&scheduler->turn);
    while (!scheduler->has_ended) {
        uint64_t due_ns = next_due_ns(scheduler);
        pthread_mutex_unlock(&scheduler->turn);
        scheduler->clock->wait(scheduler->clock, fds, ARRAY_LENGTH(fds), due_ns);
        wakeup_clear(scheduler->wakeup_fd);
        pthread_mutex_lock(&scheduler->turn);

        struct error error;
        if (!scheduler->has_ended && do_what_is_due(scheduler, fds[1].revents, &error))
            end_by_itself(scheduler, END_FAILURE, &error);
    }
    pthread_mutex_unlock(&scheduler->turn);
    return NULL;
}

/* Attaches during a pause too, so that a profile that cannot work is reported at the start. */
static int start_collectors(struct scheduler *scheduler, struct error *error)
{
    struct error causes[PROFILE_COUNT];
    unsigned failed = 0;
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        if (scheduler->config.profiles & PROFILE_BIT(kind) &&
            (collector_threads_add(scheduler->collector_threads, kind, &causes[kind]) ||
             attach(scheduler, kind, &causes[kind])))
            failed |= PROFILE_BIT(kind);
    if (failed == scheduler->config.profiles) {
        if (error)
            *error = causes[__builtin_ctz(failed)];
        return -1;
    }
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        if (failed & PROFILE_BIT(kind))
            on_failed(scheduler, kind, &causes[kind]);
    return 0;
}

static int start(struct scheduler *scheduler, struct error *error)
{
    if (scheduler->wakeup_fd < 0)
        return -1;
    if (!scheduler->governor)
        return error_no_memory(error);
    scheduler->collector_threads = collector_threads_new(
        &scheduler->config.collectors, (struct collector_threads_events){on_closed, on_failed, scheduler}, error);
    if (!scheduler->collector_threads || start_collectors(scheduler, error) ||
        thread_start(&scheduler->thread, "quartet-window", run_timer, scheduler, error))
        return -1;
    scheduler->has_thread = true;

    uint64_t now_ns = collector_threads_hold(scheduler->collector_threads);
    bool is_over = now_ns >= scheduler->timeline->stop_at_ns;
    hand_over(scheduler, now_ns, now_ns, 0, is_over ? 0 : scheduler->settings.enabled);
    return 0;
}

struct scheduler *scheduler_new(const struct scheduler_config *config, struct error *error)
{
    struct scheduler *scheduler = malloc(sizeof(*scheduler));
    if (!scheduler) {
        error_no_memory(error);
        return NULL;
    }
    *scheduler = (struct scheduler){
        .config = *config,
        .engine = config->collectors.engine,
        .clock = config->collectors.clock,
        .timeline = config->timeline,
        .wakeup_fd = wakeup_new(error),
        .turn = PTHREAD_MUTEX_INITIALIZER,
        .settings = config->settings,
        .window = {.end_ns = CLOCK_NEVER, .frequency_hz = config->settings.frequency_hz},
        .governor = governor_new(config->governor),
        .rates = FULL_RATES,
        .frequency_hz = config->settings.frequency_hz,
        .asked_hz = config->settings.frequency_hz,
    };
    pthread_mutex_lock(&scheduler->turn);
    int status = start(scheduler, error);
    scheduler->has_ended = status != 0;
    pthread_mutex_unlock(&scheduler->turn);
    if (status == 0)
        return scheduler;
    scheduler_free(scheduler);
    return NULL;
}

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    scheduler_end(scheduler);
    if (scheduler->has_thread)
        pthread_join(scheduler->thread, NULL);
    collector_threads_free(scheduler->collector_threads);
    governor_free(scheduler->governor);
    file_close(&scheduler->wakeup_fd);
    pthread_mutex_destroy(&scheduler->turn);
    free(scheduler);
}

int scheduler_change(struct scheduler *scheduler, struct settings_change change, struct error *error)
{
    pthread_mutex_lock(&scheduler->turn);
    struct settings old = scheduler->settings;
    struct settings settings = {
        .enabled = (old.enabled | change.enable) & ~change.disable,
        .frequency_hz = change.frequency_hz ? change.frequency_hz : old.frequency_hz,
        .period_ns = change.period_ns ? change.period_ns : old.period_ns,
    };
    int status = 0;
    if (scheduler->has_ended)
        status = refuse_after_end(error);
    else if (settings.enabled != old.enabled || settings.frequency_hz != old.frequency_hz ||
             settings.period_ns != old.period_ns)
        status = apply(scheduler, settings, error);
    if (status == 0 && (change.enable || change.disable))
        scheduler->timeline->enable_at_ns = CLOCK_NEVER;
    while (status == 0 && change.detaches && detach_one_if_due(scheduler, CLOCK_NEVER - 1))
        continue;
    pthread_mutex_unlock(&scheduler->turn);
    wakeup_signal(scheduler->wakeup_fd);
    return status;
}

static int take_snapshot(struct scheduler *scheduler, struct closed_window *snapshot, struct error *error)
{
    if (scheduler->has_ended)
        return refuse_after_end(error);
    if (!scheduler->window.profiles)
        return error_set(error, "profiling is disabled, so no window is open");
    uint64_t now_ns = hold_inside_window(scheduler);
    *snapshot = (struct closed_window){
        .window = scheduler->window, .seq = scheduler->timeline->next_seq, .wall_start_ns = scheduler->wall_start_ns};
    snapshot->window.end_ns = now_ns;
    govern(scheduler, now_ns);
    snapshot->cost = governor_cost(scheduler->governor, false);
    return collector_threads_peek(scheduler->collector_threads, snapshot, error);
}

int scheduler_snapshot(struct scheduler *scheduler, struct closed_window *snapshot, struct error *error)
{
    pthread_mutex_lock(&scheduler->turn);
    int status = take_snapshot(scheduler, snapshot, error);
    pthread_mutex_unlock(&scheduler->turn);
    return status;
}

struct settings scheduler_end(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->turn);
    if (!scheduler->has_ended)
        close_last_window(scheduler, false);
    struct settings settings = scheduler->settings;
    pthread_mutex_unlock(&scheduler->turn);
    return settings;
}
