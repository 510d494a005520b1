/* The followed threads, kept current from the kernel's records of their starts, names, switches and exits.
 * Every call but the first two, and any use of the fields, needs the mutex. */
#pragma once

#include "engine/exit_log.h"
#include "engine/perf/run_log.h"
#include "engine/perf/switch_meters.h"
#include "engine/perf/thread_poll.h"
#include "engine/perf/wait_queue.h"
#include "perf_event/cpu_rings.h"
#include "process/proc_threads.h"

struct thread_table {
    const struct engine_config *config;
    pthread_mutex_t mutex;
    struct cpu_rings *rings;
    struct hash_table threads; /* see thread_table_at */
    uint64_t last_serial;
    uint64_t read_until_ns;
    uint64_t lost_until_ns; /* the end of the last stretch whose records were lost */
    bool is_stale;          /* records were lost, so /proc should be read again */

    struct window window;
    struct window_bounds bounds;
    unsigned previous_profiles;
    uint64_t enabled_since_ns[PROFILE_COUNT];

    bool is_polled;              /* the switch records rest; see thread_poller.h */
    uint64_t strangers_until_ns; /* the events are the whole node's, although only some processes are followed */
    id_list listed;              /* those that may be in a wait that has had no snapshot, or in a rest the busy ones */
    uint32_t busy_turn, quiet_turn;
    struct first_stretches firsts;
    uint64_t snapshot_interval_ns; /* a wait that lasts this long can expect a snapshot */
    struct wait_queue queues[PROFILE_COUNT];
    struct run_log runs;
    struct exit_log *exits; /* needs no mutex */
    uint64_t count_lag_ns;
    struct switch_meters meters;
};

/* The events that write to its buffers. */
struct perf_event_attr thread_table_attributes(unsigned profiles);

struct thread_table *thread_table_new(const struct engine_config *config, size_t ring_bytes, struct error *error);
void thread_table_free(struct thread_table *table); /* accepts NULL */

void thread_table_read_until(struct thread_table *table, uint64_t horizon_ns);
/* Applies the records up to now, and returns that time. */
uint64_t thread_table_catch_up(struct thread_table *table);
void thread_table_open_window(struct thread_table *table, const struct window *window);
struct window_bounds thread_table_windows(const struct thread_table *table, uint64_t time_ns);

/* A thread that has exited stays for a second or two. */
struct thread_state *thread_table_find(const struct thread_table *table, uint32_t tid);
struct thread_state *thread_table_at(const struct thread_table *table, size_t index);
size_t thread_table_count_live(const struct thread_table *table);
struct thread_label thread_label_of(const struct thread_state *thread);
/* The run that the thread was in at that time, as far as it has come; zeros if that is unknown, or the run was short.
 */
struct ended_run thread_table_run_at(const struct thread_table *table, const struct thread_state *thread,
                                     uint64_t time_ns);

/* Believes /proc about a thread, unless a record from after `since_ns` has told of it. */
void thread_table_assume(struct thread_table *table, uint32_t pid, uint32_t tid, const struct thread_status *status,
                         struct thread_clocks clocks, uint64_t since_ns);
/* Once true, new threads are polled, and each of the others from thread_table_begin_polls on. */
void thread_table_set_polled(struct thread_table *table, bool is_polled);
void thread_table_begin_polls(struct thread_table *table, uint32_t tid);
void thread_table_apply_reading(struct thread_table *table, struct thread_state *thread,
                                const struct thread_reading *reading);

/* It has had a CPU sample. */
void thread_table_note_running(struct thread_table *table, struct thread_state *thread, uint64_t time_ns);
/* Whether a sample is of a process that is not followed. */
bool thread_table_is_stranger(const struct thread_table *table, uint32_t pid, uint32_t tid, uint64_t time_ns);

/* Ends the threads that neither a record nor /proc has shown since then. */
void thread_table_end_unseen(struct thread_table *table, uint64_t since_ns);
/* Forgets the threads that exited before then. Due about once a second. */
void thread_table_sweep(struct thread_table *table, uint64_t before_ns);

/* For thread_records.c. */
#define NO_CPU UINT32_MAX
/* About how far a thread's CPU time by its records can be from the scheduler's count. */
#define DRIFT_NS ((int64_t)NS_PER_MS)

struct thread_state *thread_table_find_live(const struct thread_table *table, uint32_t tid);
void thread_table_list(struct thread_table *table, struct thread_state *thread);
void thread_table_enter(struct thread_table *table, struct thread_state *thread, enum thread_phase phase,
                        uint64_t time_ns);
void thread_table_resume(struct thread_table *table, struct thread_state *thread, uint64_t time_ns);
struct thread_state *thread_table_add(struct thread_table *table, uint32_t pid, uint32_t tid, const char *name,
                                      uint64_t time_ns);
void thread_table_note_exit(struct thread_table *table, struct thread_state *thread, uint64_t time_ns);
void thread_table_poll_from(struct thread_table *table, struct thread_state *thread, struct thread_clocks clocks,
                            uint64_t now_ns);

static inline enum thread_phase thread_phase_of(const struct thread_status *status)
{
    return status->state == 'R' ? THREAD_RUNNING : THREAD_BLOCKED;
}
