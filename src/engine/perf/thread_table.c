#include "engine/perf/thread_table.h"

#include <string.h>

#include "base/file.h"
#include "base/thread.h"
#include "engine/cpu_count_lag.h"

#define MIN_RING_BYTES (16 * KIB)
/* Snapshots come at uneven times, so only a wait this many intervals long was sure of one. */
#define SURE_INTERVALS 2
/* The scheduler's count of a thread's CPU time is read again after this much of it, or after any in this long. */
#define COMPARE_AFTER_NS (10 * NS_PER_MS)
#define COMPARE_WITHIN_NS (2 * NS_PER_S)
#define COMPARE_ATTEMPTS 3
/* At a window's end, which thousands of busy threads must not hold up. */
#define LONGEST_COMPARING_NS (100 * NS_PER_MS)

struct slot {
    uint32_t tid;
    struct thread_state *thread;
};

struct thread_table *thread_table_new(const struct engine_config *config, size_t ring_bytes, struct error *error)
{
    struct thread_table *table = malloc(sizeof(*table));
    if (!table) {
        error_no_memory(error);
        return NULL;
    }
    *table = (struct thread_table){.config = config,
                                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                                   .threads = HASH_TABLE_OF(struct slot, tid),
                                   .window.end_ns = CLOCK_NEVER,
                                   .exits = exit_log_new(&config->budget),
                                   .count_lag_ns = cpu_count_lag_ns(),
                                   .meters.system_call_ns = clock_system_call_ns()};
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        table->queues[kind] = (struct wait_queue){.max_bytes = config->budget.ring_bytes, .fd = -1};
    if (!table->exits)
        error_no_memory(error);
    if (table->exits && (table->queues[PROFILE_LOCK].fd = wakeup_new(error)) >= 0 &&
        (table->queues[PROFILE_OFFCPU].fd = wakeup_new(error)) >= 0 &&
        (table->rings =
             cpu_rings_new(&(struct cpu_rings_config){.ring_bytes = ring_bytes,
                                                      .min_ring_bytes = MIN_RING_BYTES,
                                                      .is_planned = true,
                                                      .usage = memory_guard_perf_usage(config->memory_guard)},
                           error)))
        return table;
    thread_table_free(table);
    return NULL;
}

static void free_thread(struct thread_state *thread)
{
    thread_snapshot_release(thread->snapshot);
    free(thread);
}

void thread_table_free(struct thread_table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->threads.count; i++)
        free_thread(thread_table_at(table, i));
    hash_table_clear(&table->threads);
    array_clear(&table->listed);
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        wait_entries_free(table->queues[kind].oldest);
        file_close(&table->queues[kind].fd);
    }
    exit_log_free(table->exits);
    cpu_rings_free(table->rings);
    pthread_mutex_destroy(&table->mutex);
    free(table);
}

struct thread_state *thread_table_find(const struct thread_table *table, uint32_t tid)
{
    const struct slot *slot = hash_table_find(&table->threads, &tid);
    return slot ? slot->thread : NULL;
}

struct thread_state *thread_table_at(const struct thread_table *table, size_t index)
{
    return ((struct slot *)hash_table_at(&table->threads, index))->thread;
}

struct thread_label thread_label_of(const struct thread_state *thread)
{
    struct thread_label label = {.pid = thread->pid, .tid = thread->tid, .serial = thread->serial};
    memcpy(label.name, thread->name, sizeof(label.name));
    return label;
}

struct window_bounds thread_table_windows(const struct thread_table *table, uint64_t time_ns)
{
    return window_bounds_at(table->bounds, table->window.end_ns, time_ns);
}

void thread_table_list(struct thread_table *table, struct thread_state *thread)
{
    if (!thread->is_listed)
        thread->is_listed = array_push(&table->listed, thread->tid);
}

static struct ended_run run_until(const struct thread_state *thread, uint64_t time_ns)
{
    uint64_t ran_ns = thread_state_ran_until(thread, MAX(time_ns, thread->since_ns));
    return (struct ended_run){thread_label_of(thread), thread->run_start_ns, time_ns,
                              ran_ns - MIN(thread->ran_at_wakeup_ns, ran_ns)};
}

struct ended_run thread_table_run_at(const struct thread_table *table, const struct thread_state *thread,
                                     uint64_t time_ns)
{
    bool is_current = thread->run_start_ns && thread->run_start_ns <= time_ns;
    return is_current ? run_until(thread, time_ns) : run_log_find(&table->runs, thread->serial, time_ns);
}

static void end_run(struct thread_table *table, struct thread_state *thread, uint64_t time_ns)
{
    if (thread->run_start_ns && time_ns >= thread->run_start_ns + LONG_RUN_NS) {
        struct ended_run run = run_until(thread, time_ns);
        run_log_add(&table->runs, &run);
    }
    thread->run_start_ns = 0;
}

void thread_table_enter(struct thread_table *table, struct thread_state *thread, enum thread_phase phase,
                        uint64_t time_ns)
{
    if (phase == THREAD_BLOCKED || phase == THREAD_EXITED)
        end_run(table, thread, time_ns);
    thread_state_enter(thread, phase, time_ns, thread_table_windows(table, time_ns));
    if (phase == THREAD_BLOCKED)
        thread_table_list(table, thread);
}

/* Replaces any thread that had this id. The threads take the share of the budget that BPF has for its rules, and some
 * of that for their events. */
struct thread_state *thread_table_add(struct thread_table *table, uint32_t pid, uint32_t tid, const char *name,
                                      uint64_t time_ns)
{
    const struct budget *budget = &table->config->budget;
    bool has_room =
        table->threads.count * sizeof(struct thread_state) < budget->kernel_unwind_bytes + budget->thread_bytes / 4;
    struct thread_state *thread = has_room ? malloc(sizeof(*thread)) : NULL;
    struct slot *slot = thread ? hash_table_insert(&table->threads, &tid, NULL) : NULL;
    if (!slot) {
        free(thread);
        counter_add(table->config->counters, threads_missed, 1);
        return NULL;
    }
    *thread = (struct thread_state){.pid = pid,
                                    .tid = tid,
                                    .serial = ++table->last_serial,
                                    .phase = THREAD_RUNNABLE,
                                    .cpu = NO_CPU,
                                    .since_ns = time_ns,
                                    .run_start_ns = time_ns,
                                    .cpu_time.account.first.time_ns = time_ns};
    thread_state_rename(thread, name, 0);
    if (slot->thread)
        free_thread(slot->thread);
    slot->thread = thread;
    return thread;
}

struct thread_state *thread_table_find_live(const struct thread_table *table, uint32_t tid)
{
    struct thread_state *thread = thread_table_find(table, tid);
    return thread && thread->phase != THREAD_EXITED ? thread : NULL;
}

static void queue_wait(struct thread_table *table, const struct thread_state *thread, struct polled_wait wait,
                       uint64_t time_ns)
{
    unsigned profiles = table->window.profiles & PROFILES_OF_WAITS;
    if (wait.snapshot && profiles)
        wait_queue_push(
            &table->queues[wait_profile(wait.wait.kind, profiles)],
            &(struct wait_entry){NULL, time_ns, thread_label_of(thread), wait.snapshot, wait.wait, wait.weight});
    thread_snapshot_release(wait.snapshot);
}

static void queue_waits(struct thread_table *table, const struct thread_state *thread, const struct polled_waits *waits,
                        uint64_t time_ns)
{
    for (size_t i = 0; i < waits->count; i++)
        queue_wait(table, thread, waits->items[i], time_ns);
}

static void end_thread(struct thread_table *table, struct thread_state *thread, uint64_t time_ns)
{
    thread_table_enter(table, thread, THREAD_EXITED, time_ns);
    /* Also during a pause that has only just begun: the window before it may still lack this thread's totals. */
    unsigned profiles =
        table->window.profiles | (time_ns - table->window.start_ns < NS_PER_S ? table->previous_profiles : 0);
    struct thread_exit exit = {.time_ns = time_ns,
                               .serial = thread->serial,
                               .pid = thread->pid,
                               .tid = thread->tid,
                               .profiles = profiles & PROFILES_WITH_TOTALS,
                               .cpu = thread_state_cpu_account(thread, thread_table_windows(table, time_ns), time_ns),
                               .waits = thread->account};
    memcpy(exit.name, thread->name, sizeof(exit.name));
    exit_log_add(table->exits, &exit);
}

static double weight_of(const struct thread_table *table, const struct wait *wait)
{
    /* Above 1, so that it helps to explain the waits that had no snapshot. */
    static const double nearly_sure = 1.001;
    uint64_t length_ns = wait->end_ns - wait->start_ns;
    if (length_ns >= SURE_INTERVALS * table->snapshot_interval_ns)
        return 1;
    return MAX(nearly_sure, (double)table->snapshot_interval_ns / (double)MAX(length_ns, 1));
}

void thread_table_resume(struct thread_table *table, struct thread_state *thread, uint64_t time_ns)
{
    struct polled_wait ended;
    ended.snapshot = thread_state_resume(thread, time_ns, thread_table_windows(table, time_ns), &ended.wait);
    ended.weight = ended.snapshot ? weight_of(table, &ended.wait) : 0;
    queue_wait(table, thread, ended, time_ns);
}

void thread_table_note_exit(struct thread_table *table, struct thread_state *thread, uint64_t time_ns)
{
    if (thread->poll.time_ns) {
        end_run(table, thread, thread->poll.time_ns);
        struct polled_waits waits =
            thread_poll_end(thread, &table->firsts, time_ns, thread_table_windows(table, time_ns));
        queue_waits(table, thread, &waits, time_ns);
        thread->run_start_ns = 0;
    }
    end_thread(table, thread, time_ns);
}

void thread_table_poll_from(struct thread_table *table, struct thread_state *thread, struct thread_clocks clocks,
                            uint64_t now_ns)
{
    if (thread->phase == THREAD_RUNNABLE)
        thread_table_resume(table, thread, now_ns);
    thread_state_compare_clocks(thread, clocks, table->count_lag_ns, now_ns);
    thread_state_mark_window(thread, thread_table_windows(table, now_ns));
    thread_poll_begin(thread, clocks, now_ns);
    thread_table_list(table, thread);
}

/* Reads the scheduler's count for a thread that has run since the last reading, for `least_ns` unless that is old. */
static void compare_clocks_if_due(struct thread_table *table, uint32_t pid, uint32_t tid, uint64_t least_ns)
{
    struct thread_state *thread = thread_table_find_live(table, tid);
    uint64_t ran_ns = thread ? thread_state_ran_until(thread, table->read_until_ns) : 0;
    if (!thread || thread->poll.time_ns || ran_ns <= thread->compared_ran_ns ||
        (ran_ns < thread->compared_ran_ns + least_ns && table->read_until_ns < thread->compared_ns + COMPARE_WITHIN_NS))
        return;
    /* If this thread loses its CPU in between, the count and the records are not of one moment. */
    for (int attempt = 0; attempt < COMPARE_ATTEMPTS; attempt++) {
        uint64_t now_ns = thread_table_catch_up(table);
        struct thread_clocks clocks = proc_read_thread_clocks(pid, tid);
        thread = thread_table_find_live(table, tid);
        if (!thread)
            return;
        if (table->config->clock->now_ns(table->config->clock) < now_ns + DRIFT_NS) {
            thread_state_compare_clocks(thread, clocks, table->count_lag_ns, now_ns);
            return;
        }
    }
}

void thread_table_open_window(struct thread_table *table, const struct window *window)
{
    thread_table_read_until(table, window->start_ns);
    unsigned starting = window->profiles & ~table->window.profiles;
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (starting & PROFILE_BIT(kind))
            table->enabled_since_ns[kind] = window->start_ns;
    }
    table->bounds = window_bounds_next(table->bounds, window->start_ns);
    table->previous_profiles = table->window.profiles;
    table->window = *window;
    /* What a switch adds to the count changes with the machine's load, and no later reading mends the last window. */
    uint64_t deadline_ns = table->config->clock->now_ns(table->config->clock) + LONGEST_COMPARING_NS;
    for (size_t i = 0; i < table->threads.count; i++) {
        const struct thread_state *thread = thread_table_at(table, i);
        if (thread->poll.time_ns) /* Its next reading marks the window. */
            continue;
        if (table->previous_profiles & PROFILE_BIT(PROFILE_CPU) && table->read_until_ns < deadline_ns)
            compare_clocks_if_due(table, thread->pid, thread->tid, 0);
        thread_state_mark_window(thread_table_at(table, i), table->bounds);
    }
}

/* Ends the wait early enough for the running that no record has shown. */
static void resume_unseen(struct thread_table *table, struct thread_state *thread, struct thread_clocks clocks,
                          uint64_t now_ns)
{
    int64_t unseen_ns = thread->knows_clocks && clocks.cpu_ns ? thread_state_unseen_cpu_ns(thread, clocks) : 0;
    thread_table_resume(table, thread, now_ns - MIN((uint64_t)MAX(unseen_ns, 0), now_ns - thread->since_ns));
    thread->run_start_ns = 0;
}

void thread_table_assume(struct thread_table *table, uint32_t pid, uint32_t tid, const struct thread_status *status,
                         struct thread_clocks clocks, uint64_t since_ns)
{
    struct thread_state *thread = thread_table_find(table, tid);
    if (status->state == 'Z' || status->state == 'X' || (thread && thread->since_ns >= since_ns))
        return;
    if (!thread || thread->phase == THREAD_EXITED) {
        thread = thread_table_add(table, pid, tid, status->name, since_ns);
        if (!thread)
            return;
        thread->run_start_ns = thread_phase_of(status) == THREAD_RUNNING ? since_ns : 0;
    } else if (thread->poll.time_ns) {
        thread_state_rename(thread, status->name, since_ns);
        thread->found_ns = since_ns;
        return;
    } else if (thread->snapshot && clocks.cpu_ns && thread->snapshot->clocks.cpu_ns == clocks.cpu_ns) {
        thread->found_ns = since_ns; /* It has not run since its snapshot. */
        return;
    } else if (thread->phase != THREAD_RUNNING) {
        resume_unseen(table, thread, clocks, since_ns);
    }
    thread_state_rename(thread, status->name, since_ns);
    thread_table_enter(table, thread, thread_phase_of(status), since_ns);
    thread->is_assumed = true;
    thread_state_compare_clocks(thread, clocks, table->count_lag_ns, since_ns);
    if (table->is_polled)
        thread_table_poll_from(table, thread, clocks, since_ns);
}

void thread_table_set_polled(struct thread_table *table, bool is_polled)
{
    switch_meters_note_rest(&table->meters, is_polled, thread_table_catch_up(table));
    table->is_polled = is_polled;
    table->snapshot_interval_ns = 0;
    for (size_t i = 0; !is_polled && i < table->threads.count; i++)
        thread_table_at(table, i)->poll.time_ns = 0;
}

void thread_table_begin_polls(struct thread_table *table, uint32_t tid)
{
    uint64_t now_ns = thread_table_catch_up(table);
    struct thread_state *thread = thread_table_find_live(table, tid);
    if (thread && !thread->poll.time_ns)
        thread_table_poll_from(table, thread, proc_read_thread_clocks(thread->pid, tid), now_ns);
}

void thread_table_apply_reading(struct thread_table *table, struct thread_state *thread,
                                const struct thread_reading *reading)
{
    struct window_bounds windows = thread_table_windows(table, reading->time_ns);
    if (reading->time_ns < windows.start_ns[0])
        return;
    struct thread_poll before = thread->poll;
    bool is_in_run = thread_poll_is_in_same_run(thread, reading);
    if (!is_in_run) {
        end_run(table, thread, before.time_ns);
    } else if (!thread->run_start_ns) {
        thread->run_start_ns = before.time_ns;
        thread->ran_at_wakeup_ns = thread_state_ran_until(thread, before.time_ns);
    }
    struct polled_waits waits =
        thread_poll_advance(thread, reading, &table->firsts, table->snapshot_interval_ns, windows);
    queue_waits(table, thread, &waits, table->read_until_ns);
    thread->run_start_ns = is_in_run ? thread->run_start_ns : 0;

    uint64_t arrivals = reading->clocks.arrivals;
    switch_meters_add(&table->meters, thread->pid, arrivals - MIN(before.clocks.arrivals, arrivals),
                      thread->has_breakpoint);
    if (thread_poll_is_busy(thread))
        thread_table_list(table, thread);
}

void thread_table_note_running(struct thread_table *table, struct thread_state *thread, uint64_t time_ns)
{
    switch_meters_add_sample(&table->meters, thread->pid);
    if (!thread->poll.time_ns || time_ns <= thread->poll.time_ns || thread->poll.seen_running_ns)
        return;
    thread->poll.seen_running_ns = time_ns;
    thread_table_list(table, thread);
}

bool thread_table_is_stranger(const struct thread_table *table, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
    if (time_ns >= table->strangers_until_ns)
        return false;
    /* The table may have had no room for the thread, or still have one that had its id. */
    const struct thread_state *thread = thread_table_find(table, tid) ?: thread_table_find(table, pid);
    return !thread || thread->pid != pid;
}

void thread_table_end_unseen(struct thread_table *table, uint64_t since_ns)
{
    for (size_t i = 0; i < table->threads.count; i++) {
        struct thread_state *thread = thread_table_at(table, i);
        if (thread->phase != THREAD_EXITED && MAX(thread->since_ns, thread->found_ns) < since_ns)
            end_thread(table, thread, table->read_until_ns);
    }
}

size_t thread_table_count_live(const struct thread_table *table)
{
    size_t count = 0;
    for (size_t i = 0; i < table->threads.count; i++)
        count += thread_table_at(table, i)->phase != THREAD_EXITED;
    return count;
}

void thread_table_sweep(struct thread_table *table, uint64_t before_ns)
{
    for (size_t i = table->threads.count; i--;) {
        struct slot *slot = hash_table_at(&table->threads, i);
        if (slot->thread->phase == THREAD_EXITED && slot->thread->since_ns < before_ns) {
            free_thread(slot->thread);
            hash_table_remove(&table->threads, slot);
        } else {
            compare_clocks_if_due(table, slot->thread->pid, slot->tid, COMPARE_AFTER_NS);
        }
    }
}
