#include "engine/perf/thread_poller.h"

#include <unistd.h>

#define QUIET_INTERVAL_NS (250 * NS_PER_MS)
#define BUSY_POLLS_PER_TICK 5
#define DEAR_QUIET_POLLS 3
/* For a look at a window that is still open. */
#define FRESH_NS NS_PER_S

bool thread_poller_is_possible(void)
{
    return proc_read_thread_clocks((uint32_t)getpid(), (uint32_t)gettid()).arrivals;
}

/* The live threads that were last read before that time. Without memory some are missing. */
static id_list list_unread(const struct thread_table *table, uint64_t since_ns)
{
    id_list tids = {0};
    for (size_t i = 0; i < table->threads.count; i++) {
        const struct thread_state *thread = thread_table_at(table, i);
        if (thread->phase != THREAD_EXITED && thread->poll.time_ns < since_ns && !array_push(&tids, thread->tid))
            break;
    }
    return tids;
}

void thread_poller_begin(struct thread_table *table)
{
    pthread_mutex_lock(&table->mutex);
    thread_table_set_polled(table, true);
    id_list tids = list_unread(table, 1);
    pthread_mutex_unlock(&table->mutex);
    for (size_t i = 0; i < tids.count; i++) {
        pthread_mutex_lock(&table->mutex);
        thread_table_begin_polls(table, tids.items[i]);
        pthread_mutex_unlock(&table->mutex);
    }
    array_clear(&tids);
}

static void poll_all(struct thread_table *table, uint64_t max_age_ns)
{
    pthread_mutex_lock(&table->mutex);
    uint64_t now_ns = table->config->clock->now_ns(table->config->clock);
    uint64_t since_ns = MAX(thread_table_windows(table, now_ns).start_ns[0], now_ns - MIN(max_age_ns, now_ns));
    id_list tids = table->is_polled ? list_unread(table, since_ns) : (id_list){0};
    for (size_t i = 0; i < tids.count; i++) {
        /* The collectors all come here at once. */
        const struct thread_state *thread = thread_table_find(table, tids.items[i]);
        if (!thread || thread->poll.time_ns >= since_ns)
            continue;
        pthread_mutex_unlock(&table->mutex);
        thread_poller_poll(table, NULL, tids.items[i], &(uint32_t){0});
        pthread_mutex_lock(&table->mutex);
    }
    pthread_mutex_unlock(&table->mutex);
    array_clear(&tids);
}

void thread_poller_complete(struct thread_table *table)
{
    poll_all(table, FRESH_NS);
}

void thread_poller_end(struct thread_table *table)
{
    poll_all(table, 0);
    pthread_mutex_lock(&table->mutex);
    thread_table_set_polled(table, false);
    pthread_mutex_unlock(&table->mutex);
}

static void drop_quiet(struct thread_table *table)
{
    id_list *busy = &table->listed;
    for (size_t i = busy->count; i--;) {
        struct thread_state *thread = thread_table_find(table, busy->items[i]);
        if (thread && thread->phase != THREAD_EXITED && thread_poll_is_busy(thread))
            continue;
        if (thread)
            thread->is_listed = false;
        busy->items[i] = busy->items[--busy->count];
    }
}

/* Each thread has a fixed place on a dial, and a hand goes round. So all are read at one steady pace, however many
 * brief ones come and go. Multiples of the golden ratio spread the places evenly. */
static void choose_busy(struct thread_table *table, uint64_t tick_ns, struct poll_turns *turns)
{
    const id_list *busy = &table->listed;
    double ticks_for_all = MAX((double)busy->count / BUSY_POLLS_PER_TICK, 1);
    uint32_t step = (uint32_t)(UINT32_MAX / ticks_for_all);
    table->snapshot_interval_ns = (uint64_t)((double)tick_ns * ticks_for_all);
    for (size_t i = 0; i < busy->count && turns->count < MOST_BUSY_POLLS; i++) {
        uint32_t place = (uint32_t)thread_table_find(table, busy->items[i])->serial * 0x9e3779b9U;
        if (place - table->busy_turn <= step)
            turns->tids[turns->count++] = busy->items[i];
    }
    table->busy_turn += step + 1;
}

struct poll_turns thread_poller_choose(struct thread_table *table, uint64_t tick_ns)
{
    struct poll_turns turns = {0};
    drop_quiet(table);
    choose_busy(table, tick_ns, &turns);
    /* One that has moved will get a snapshot too, so a crowd that wakes now and then takes its turns slowly. */
    size_t dear_count = 0, limit = turns.count + QUIET_POLLS_PER_TICK;
    for (size_t i = 0; i < table->threads.count && turns.count < limit && dear_count < DEAR_QUIET_POLLS; i++) {
        const struct thread_state *thread = thread_table_at(table, table->quiet_turn++ % table->threads.count);
        if (thread->phase == THREAD_EXITED || thread->is_listed ||
            thread->poll.time_ns + QUIET_INTERVAL_NS > table->read_until_ns)
            continue;
        turns.tids[turns.count++] = thread->tid;
        dear_count += thread->since_ns == thread->poll.time_ns;
    }
    return turns;
}

int thread_poller_poll(struct thread_table *table, struct snapshot_reader *reader, uint32_t tid, uint32_t *pid)
{
    pthread_mutex_lock(&table->mutex);
    struct thread_state *thread = thread_table_find(table, tid);
    struct thread_state known;
    bool is_polled = thread && thread->phase != THREAD_EXITED && thread->poll.time_ns;
    *pid = thread ? thread->pid : 0;
    if (is_polled)
        known = *thread;
    pthread_mutex_unlock(&table->mutex);
    if (!is_polled)
        return 0;

    struct clock *clock = table->config->clock;
    struct thread_reading reading = {.clocks = proc_read_thread_clocks(known.pid, tid)};
    reading.time_ns = clock->now_ns(clock);
    if (!reading.clocks.arrivals) /* It has gone, or has yet to run. */
        return 0;
    bool has_moved = !thread_poll_is_in_same_wait(&known, reading.clocks);
    reading.has_tried_snapshot = reader && (has_moved || (!known.snapshot && !known.snapshot_was_tried));
    reading.snapshot = reading.has_tried_snapshot ? snapshot_reader_take(reader, known.pid, tid) : NULL;
    int code = reading.has_tried_snapshot && !reading.snapshot ? errno : 0;
    if (has_moved)
        reading.switches = proc_read_thread_switches(known.pid, tid);
    uint32_t own_tid = known.own_tid ?: reading.snapshot ? proc_read_own_tid(tid) : 0;

    pthread_mutex_lock(&table->mutex);
    thread_table_catch_up(table);
    thread = thread_table_find(table, tid);
    /* Otherwise another reading has come in between. */
    if (thread && thread->serial == known.serial && thread->phase != THREAD_EXITED && thread->poll.time_ns &&
        thread->poll.time_ns < reading.time_ns && (has_moved || thread_poll_is_in_same_wait(thread, reading.clocks))) {
        thread->own_tid = own_tid;
        thread_table_apply_reading(table, thread, &reading);
    }
    pthread_mutex_unlock(&table->mutex);
    thread_snapshot_release(reading.snapshot);
    return code;
}
