/* Applies the kernel's records to the thread table, and bridges those that were lost. */
#include <stdlib.h>

#include "engine/perf/thread_table.h"

#define LARGEST_RECORD_BYTES 64
/* The kernel tells of a loss with its next record, so this soon after a full buffer it is no news. */
#define LOSS_REPORT_NS (10 * NS_PER_MS)

union record {
    struct perf_event_header header;
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        char name[TASK_NAME_BYTES]; /* of a PERF_RECORD_COMM */
    } thread;
    struct {
        struct perf_event_header header;
        uint32_t other_pid, other_tid, pid, tid;
    } node_switch;
    struct {
        struct perf_event_header header;
        uint32_t pid, parent_pid, tid, parent_tid;
    } task;
    struct lost_record lost;
};

struct reading {
    struct thread_table *table;
    bool has_lost;
    union record record;
};

struct perf_event_attr thread_table_attributes(unsigned profiles)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .exclude_kernel = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .context_switch = profiles != PROFILE_BIT(PROFILE_ALLOC),
    };
}

static void count_lost(struct thread_table *table, uint64_t records)
{
    for (int kind = PROFILE_LOCK; kind <= PROFILE_OFFCPU; kind++)
        table->queues[kind].lost += table->window.profiles & PROFILE_BIT(kind) ? records : 0;
}

/* Whether the thread was last seen on another CPU, whose records have since run out in a full buffer. The gap would
 * pass for one wait or run, so the rest of the stretch is left to bridge_lost_time. */
static bool follows_a_gap(const struct thread_table *table, const struct thread_state *thread, unsigned cpu)
{
    if (thread->cpu == NO_CPU || thread->cpu == cpu || thread->since_ns < table->read_until_ns)
        return false;
    const struct cpu_ring *last = &table->rings->cpus[thread->cpu];
    return last->was_full && last->next_ns >= table->lost_until_ns;
}

/* A record that comes twice changes nothing the second time. */
static void on_switch(struct thread_table *table, uint32_t tid, uint16_t flags, unsigned cpu, uint64_t time_ns)
{
    struct thread_state *thread = thread_table_find_live(table, tid);
    if (!thread || thread->poll.time_ns)
        return;
    if (follows_a_gap(table, thread, cpu)) {
        count_lost(table, 1);
        return;
    }
    thread->cpu = cpu;
    if (flags & PERF_RECORD_MISC_SWITCH_OUT) {
        /* The record of its wake-up was lost. */
        if (thread->phase != THREAD_RUNNING && thread->since_ns < table->lost_until_ns)
            thread_table_resume(table, thread, MIN(time_ns, table->lost_until_ns));
        thread_table_enter(table, thread,
                           flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? THREAD_RUNNABLE : THREAD_BLOCKED, time_ns);
        return;
    }
    /* To /proc, a thread that waits for a CPU is running. */
    if (thread->phase == THREAD_RUNNING && thread->is_assumed)
        thread->phase = THREAD_RUNNABLE;
    if (thread->phase == THREAD_RUNNING)
        return;
    switch_meters_add(&table->meters, thread->pid, 1, thread->has_breakpoint);
    thread_table_resume(table, thread, time_ns);
}

static void on_fork(struct thread_table *table, const union record *record, uint64_t time_ns)
{
    const struct thread_state *parent = thread_table_find(table, record->task.parent_tid);
    struct thread_status status = {0};
    if ((!parent || parent->pid != record->task.parent_pid) && time_ns < table->strangers_until_ns)
        return;
    if (!parent)
        proc_read_thread_status(record->task.pid, record->task.tid, &status);
    struct thread_state *thread =
        thread_table_add(table, record->task.pid, record->task.tid, parent ? parent->name : status.name, time_ns);
    if (!thread)
        return;
    /* They start at 0, like ours. */
    thread->knows_clocks = thread->cpu_time.has_origin = true;
    if (table->is_polled) {
        thread_poll_begin_new(thread, thread_table_find(table, record->task.parent_tid));
        thread_table_list(table, thread);
    }
}

static void on_name(struct thread_table *table, const union record *record, uint64_t time_ns)
{
    struct thread_state *thread = thread_table_find_live(table, record->thread.tid);
    if (thread) {
        thread_state_rename(thread, record->thread.name, time_ns);
        return;
    }
    if (!(record->header.misc & PERF_RECORD_MISC_COMM_EXEC))
        return;
    /* A thread other than the first has called exec, and goes on under the first one's id. */
    bool is_followed = time_ns >= table->strangers_until_ns;
    for (size_t i = 0; i < table->threads.count; i++) {
        thread = thread_table_at(table, i);
        if (thread->pid == record->thread.pid && thread->phase != THREAD_EXITED) {
            thread_table_note_exit(table, thread, time_ns);
            is_followed = true;
        }
    }
    thread = is_followed ? thread_table_add(table, record->thread.pid, record->thread.tid, record->thread.name, time_ns)
                         : NULL;
    if (thread)
        thread_table_enter(table, thread, THREAD_RUNNING, time_ns);
    if (thread && table->is_polled)
        thread_table_poll_from(table, thread, proc_read_thread_clocks(thread->pid, thread->tid), time_ns);
}

static void apply(void *context, unsigned cpu, uint64_t time_ns)
{
    struct reading *reading = context;
    struct thread_table *table = reading->table;
    const union record *record = &reading->record;
    struct thread_state *thread;
    /* A thread outside our PID namespace has the id 0. */
    switch (record->header.type) {
    case PERF_RECORD_SWITCH:
        on_switch(table, record->thread.tid, record->header.misc, cpu, time_ns);
        break;
    case PERF_RECORD_SWITCH_CPU_WIDE:
        on_switch(table, record->node_switch.tid, record->header.misc, cpu, time_ns);
        break;
    case PERF_RECORD_FORK:
        if (record->task.tid)
            on_fork(table, record, time_ns);
        break;
    case PERF_RECORD_COMM:
        if (record->thread.tid)
            on_name(table, record, time_ns);
        break;
    case PERF_RECORD_EXIT:
        thread = thread_table_find_live(table, record->task.tid);
        if (thread)
            thread_table_note_exit(table, thread, time_ns);
        break;
    case PERF_RECORD_LOST:
        reading->has_lost |= time_ns > table->lost_until_ns + LOSS_REPORT_NS;
        table->is_stale = true;
        count_lost(table, record->lost.count);
        switch_meters_add_lost(&table->meters, record->lost.count);
        break;
    default:
        break;
    }
}

static void bridge_thread(struct thread_table *table, struct thread_state *thread, uint64_t now_ns)
{
    struct thread_clocks clocks = proc_read_thread_clocks(thread->pid, thread->tid);
    struct thread_status status;
    bool can_tell = thread->knows_clocks && clocks.cpu_ns && proc_read_thread_status(thread->pid, thread->tid, &status);
    if (can_tell && thread->phase != THREAD_RUNNING && llabs(thread_state_unseen_cpu_ns(thread, clocks)) < DRIFT_NS &&
        (thread->phase == THREAD_BLOCKED) == (thread_phase_of(&status) == THREAD_BLOCKED))
        return; /* It has been waiting all along. */
    thread->run_start_ns = 0;
    if (!can_tell) { /* It has exited, at a time that is unknown. */
        thread->since_ns = now_ns;
        cpu_estimate_give_up(&thread->cpu_time);
        return;
    }
    struct wait_entry entry = {.time_ns = now_ns, .thread = thread_label_of(thread), .weight = 1};
    entry.wait = thread_state_bridge(thread, clocks, table->read_until_ns, now_ns, thread_table_windows(table, now_ns));
    bool is_wanted = entry.wait.end_ns > entry.wait.start_ns && table->window.profiles & PROFILE_BIT(PROFILE_OFFCPU);
    if (is_wanted && (entry.snapshot = thread_snapshot_new_lost()))
        wait_queue_push(&table->queues[PROFILE_OFFCPU], &entry);
    thread_snapshot_release(entry.snapshot);
    thread_table_enter(table, thread, thread_phase_of(&status), now_ns);
    thread->is_assumed = true;
}

/* The idle threads may be very many, so they are left to the next scan of /proc. */
static void bridge_lost_time(struct thread_table *table, uint64_t now_ns)
{
    for (size_t i = 0; i < table->threads.count; i++) {
        struct thread_state *thread = thread_table_at(table, i);
        bool was_idle = thread->phase == THREAD_BLOCKED && thread->since_ns < table->read_until_ns;
        if (thread->phase != THREAD_EXITED && !was_idle && !thread->poll.time_ns)
            bridge_thread(table, thread, now_ns);
    }
    table->is_stale = true;
}

void thread_table_read_until(struct thread_table *table, uint64_t horizon_ns)
{
    struct reading reading = {.table = table, .has_lost = cpu_rings_note_full(table->rings, LARGEST_RECORD_BYTES)};
    struct ring_reader reader = {&reading.record.header, sizeof(reading.record), apply, &reading};
    if (!reading.has_lost)
        cpu_rings_read(table->rings, horizon_ns, &reader);
    if (reading.has_lost) {
        table->lost_until_ns = horizon_ns = table->config->clock->now_ns(table->config->clock);
        cpu_rings_read(table->rings, horizon_ns, &reader);
        bridge_lost_time(table, horizon_ns);
    }
    table->read_until_ns = MAX(table->read_until_ns, horizon_ns);
}

uint64_t thread_table_catch_up(struct thread_table *table)
{
    thread_table_read_until(table, table->config->clock->now_ns(table->config->clock));
    return table->read_until_ns;
}
