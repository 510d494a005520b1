#include "engine/perf/thread_watcher.h"

#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "base/thread.h"
#include "engine/perf/access.h"
#include "engine/perf/thread_poller.h"
#include "process/memory_access.h"

/* Ticks a second are this many times the CPU frequency, within bounds. */
#define TICKS_PER_SAMPLE 4
#define SHORTEST_TICK_NS NS_PER_MS
#define LONGEST_TICK_NS (20 * NS_PER_MS)
#define SNAPSHOTS_PER_TICK 5
#define IDLE_NS (250 * NS_PER_MS)
/* The interval between snapshots is an average over about this many ticks. */
#define SMOOTHING 16

struct thread_watcher {
    const struct sampler_context *context;
    struct thread_table *table;
    struct snapshot_reader *reader;
    int wakeup_fd;
    pthread_t thread;
    bool started;
    _Atomic double rate;
    atomic_uint_fast64_t snapshots_ns;
    atomic_bool is_quitting;
    atomic_bool told_of_refusal;
    atomic_bool told_of_privacy;
};

static void add_gaps(struct thread_watcher *watcher, uint32_t pid)
{
    struct program *program = process_table_find(tracker_processes(watcher->context->tracker), pid, UINT64_MAX);
    if (program && !atomic_exchange(&program->waits_are_hidden, true)) {
        memory_access_note_refusal(program);
        program_add_gap(program, &(struct coverage_gap){PROFILE_BIT(PROFILE_LOCK), COVERAGE_NONE,
                                                        "the perf engine may not see what its threads wait for",
                                                        memory_access_remedy(pid)});
    }
    program_release(program);
}

static void explain_refusal(struct thread_watcher *watcher, uint32_t pid)
{
    add_gaps(watcher, pid);
    if (atomic_exchange(&watcher->told_of_refusal, true))
        return;
    struct error reason;
    perf_access_explain_ptrace(pid, &reason);
    log_warning(watcher->context->config.log, "%s", reason.text);
}

/* The files of a thread that is exiting are closed to an ordinary user too. */
static void explain_privacy(struct thread_watcher *watcher, uint32_t pid, uint32_t tid)
{
    char name[TASK_NAME_BYTES];
    if (!perf_access_thread_lives(pid, tid))
        return;
    add_gaps(watcher, pid);
    if (watcher->told_of_privacy || !proc_read_comm(pid, name) || atomic_exchange(&watcher->told_of_privacy, true))
        return;
    log_warning(watcher->context->config.log,
                "%s (%u) is not dumpable or has changed its user, so its waits have totals but no stacks or kinds, and "
                "its lock profile is empty. For those, run Quartet with sudo",
                name, pid);
}

static void explain_failure(struct thread_watcher *watcher, int code, uint32_t pid, uint32_t tid)
{
    if (code == EPERM)
        explain_refusal(watcher, pid);
    else if (code == EACCES)
        explain_privacy(watcher, pid, tid);
}

static bool wants_snapshot(const struct thread_state *thread)
{
    return thread && thread->phase == THREAD_BLOCKED && !thread->snapshot && !thread->snapshot_was_tried;
}

/* A wait that began after the tracker caught up may be in code that it has not heard of. That one gets another
 * snapshot. */
static bool fits(const struct thread_snapshot *snapshot, const struct thread_state *thread, uint64_t tracked_ns)
{
    bool came_too_soon = snapshot->status == UNWIND_NO_MAPPING && thread->since_ns > tracked_ns;
    return thread->phase == THREAD_BLOCKED && thread->since_ns <= snapshot->start_ns && !thread->snapshot &&
           !came_too_soon;
}

static void poll_thread(struct thread_watcher *watcher, struct snapshot_reader *reader, uint32_t tid)
{
    uint32_t pid;
    int code = thread_poller_poll(watcher->table, reader, tid, &pid);
    explain_failure(watcher, code, pid, tid);
}

void thread_watcher_take_snapshot(struct thread_watcher *watcher, struct snapshot_reader *reader, uint32_t tid,
                                  uint64_t tracked_ns)
{
    struct thread_table *table = watcher->table;
    pthread_mutex_lock(&table->mutex);
    struct thread_state *thread = thread_table_find(table, tid);
    uint32_t pid = thread && thread->phase == THREAD_BLOCKED && !thread->snapshot ? thread->pid : 0;
    uint32_t own_tid = pid ? thread->own_tid : 0;
    bool is_polled = thread && thread->poll.time_ns;
    bool is_due = is_polled && (thread->poll.time_ns < table->window.start_ns || wants_snapshot(thread));
    pthread_mutex_unlock(&table->mutex);
    if (is_due)
        poll_thread(watcher, reader, tid);
    if (!pid || is_polled)
        return;

    struct thread_snapshot *snapshot = snapshot_reader_take(reader, pid, tid);
    if (!snapshot)
        explain_failure(watcher, errno, pid, tid);
    else if (!own_tid)
        own_tid = proc_read_own_tid(tid);

    /* The records that are still to be read will tell whether the wait lasted for as long as the snapshot took. */
    pthread_mutex_lock(&table->mutex);
    if (snapshot)
        thread_table_read_until(table, snapshot->start_ns);
    thread = thread_table_find(table, tid);
    if (thread)
        thread->own_tid = own_tid;
    if (thread && !snapshot)
        thread->snapshot_was_tried = true;
    if (thread && snapshot && fits(snapshot, thread, tracked_ns))
        thread_state_add_snapshot(thread, snapshot);
    else
        thread_snapshot_release(snapshot);
    pthread_mutex_unlock(&table->mutex);
}

/* Moves a random few of the threads that want a snapshot to `chosen`. */
static size_t choose(struct thread_table *table, uint32_t chosen[SNAPSHOTS_PER_TICK], uint64_t elapsed_ns)
{
    id_list *blocked = &table->listed;
    for (size_t i = blocked->count; i--;) {
        struct thread_state *thread = thread_table_find(table, blocked->items[i]);
        if (wants_snapshot(thread))
            continue;
        if (thread)
            thread->is_listed = false;
        blocked->items[i] = blocked->items[--blocked->count];
    }
    uint64_t interval_ns = elapsed_ns * MAX(blocked->count, SNAPSHOTS_PER_TICK) / SNAPSHOTS_PER_TICK;
    table->snapshot_interval_ns = table->snapshot_interval_ns
                                      ? (table->snapshot_interval_ns * (SMOOTHING - 1) + interval_ns) / SMOOTHING
                                      : interval_ns;

    size_t count = 0;
    for (; count < SNAPSHOTS_PER_TICK && count < blocked->count; count++) {
        size_t pick = count + random_bits() % (blocked->count - count);
        chosen[count] = blocked->items[pick];
        blocked->items[pick] = blocked->items[count];
        blocked->items[count] = chosen[count];
    }
    return count;
}

/* 0 while neither waits nor polls are wanted. */
static uint64_t tick_ns_of(const struct thread_table *table)
{
    uint64_t frequency_hz = table->window.frequency_hz ? table->window.frequency_hz : table->config->frequency_hz;
    uint64_t tick_ns = MAX(SHORTEST_TICK_NS, MIN(LONGEST_TICK_NS, NS_PER_S / (frequency_hz * TICKS_PER_SAMPLE)));
    return table->window.profiles & (table->is_polled ? PROFILES_WITH_TOTALS : PROFILES_OF_WAITS) ? tick_ns : 0;
}

static void take_snapshots(struct thread_watcher *watcher, const uint32_t *tids, size_t count, uint64_t now_ns)
{
    tracker_catch_up(watcher->context->tracker);
    uint64_t cpu_ns = clock_thread_cpu_ns();
    for (size_t i = 0; i < count; i++)
        thread_watcher_take_snapshot(watcher, watcher->reader, tids[i], now_ns);
    watcher->snapshots_ns += clock_thread_cpu_ns() - cpu_ns;
}

static void poll_threads(struct thread_watcher *watcher, const struct poll_turns *turns, bool with_snapshots)
{
    tracker_catch_up(watcher->context->tracker);
    uint64_t cpu_ns = clock_thread_cpu_ns();
    for (size_t i = 0; i < turns->count; i++)
        poll_thread(watcher, with_snapshots ? watcher->reader : NULL, turns->tids[i]);
    watcher->snapshots_ns += clock_thread_cpu_ns() - cpu_ns;
}

static void *run(void *argument)
{
    /* On a busy machine a tick would come after most short waits are over. */
    thread_ask_for_short_slices();
    struct thread_watcher *watcher = argument;
    struct thread_table *table = watcher->table;
    struct clock *clock = watcher->context->config.clock;
    struct pollfd fds[] = {{watcher->wakeup_fd, POLLIN, 0}, {table->rings->fd, POLLIN, 0}};
    uint64_t last_tick_ns = 0;
    uint64_t next_tick_ns = 0;
    while (!watcher->is_quitting) {
        uint32_t chosen[SNAPSHOTS_PER_TICK];
        size_t count = 0;
        struct poll_turns turns = {0};
        pthread_mutex_lock(&table->mutex);
        uint64_t now_ns = thread_table_catch_up(table);
        uint64_t tick_ns = (uint64_t)((double)tick_ns_of(table) / watcher->rate);
        if (tick_ns && now_ns >= next_tick_ns) {
            if (table->is_polled)
                turns = thread_poller_choose(table, tick_ns);
            else
                count = choose(table, chosen, last_tick_ns ? now_ns - last_tick_ns : tick_ns);
            last_tick_ns = now_ns;
            /* Uneven, or it could keep in step with the target's own rhythm. */
            next_tick_ns = now_ns + tick_ns / 2 + random_bits() % tick_ns;
        }
        last_tick_ns = tick_ns ? last_tick_ns : 0;
        bool wants_waits = table->window.profiles & PROFILES_OF_WAITS;
        pthread_mutex_unlock(&table->mutex);

        if (turns.count)
            poll_threads(watcher, &turns, wants_waits);
        if (count)
            take_snapshots(watcher, chosen, count, now_ns);
        clock->wait(clock, fds, ARRAY_LENGTH(fds), tick_ns ? next_tick_ns : now_ns + IDLE_NS);
        if (fds[0].revents)
            wakeup_clear(watcher->wakeup_fd);
    }
    return NULL;
}

struct thread_watcher *thread_watcher_new(const struct sampler_context *context, struct thread_table *table,
                                          struct error *error)
{
    struct thread_watcher *watcher = malloc(sizeof(*watcher));
    if (!watcher) {
        error_no_memory(error);
        return NULL;
    }
    *watcher = (struct thread_watcher){.context = context, .table = table, .wakeup_fd = wakeup_new(error), .rate = 1};
    watcher->reader = snapshot_reader_new(context);
    if (!watcher->reader)
        error_no_memory(error);
    watcher->started = watcher->reader && watcher->wakeup_fd >= 0 &&
                       thread_start(&watcher->thread, "quartet-watch", run, watcher, error) == 0;
    if (watcher->started)
        return watcher;
    thread_watcher_free(watcher);
    return NULL;
}

void thread_watcher_free(struct thread_watcher *watcher)
{
    if (!watcher)
        return;
    if (watcher->started) {
        watcher->is_quitting = true;
        wakeup_signal(watcher->wakeup_fd);
        pthread_join(watcher->thread, NULL);
    }
    snapshot_reader_free(watcher->reader);
    file_close(&watcher->wakeup_fd);
    free(watcher);
}

void thread_watcher_nudge(struct thread_watcher *watcher)
{
    wakeup_signal(watcher->wakeup_fd);
}

void thread_watcher_set_rate(struct thread_watcher *watcher, double rate)
{
    watcher->rate = rate;
}

uint64_t thread_watcher_snapshots_ns(const struct thread_watcher *watcher)
{
    return watcher->snapshots_ns;
}
