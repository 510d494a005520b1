/* One thread's time, worked out from the kernel's records of its switches. Not thread-safe.
 *
 * Those records give the length of every wait, but not what it was for. That comes from snapshots of some of the waits;
 * one that had no snapshot takes the kind of the most similar among the thread's last few that had. */
#pragma once

#include "engine/perf/cpu_estimate.h"
#include "engine/perf/thread_snapshot.h"

#define SEEN_WAITS 24

struct seen_wait {
    uint8_t length;
    uint8_t run; /* the CPU time since the wait before it */
    uint8_t kind_before;
    uint8_t kind; /* WAIT_CPU for none */
};

enum thread_phase {
    THREAD_RUNNING,
    THREAD_RUNNABLE,
    THREAD_BLOCKED,
    THREAD_EXITED,
};

enum {
    STRETCH_CPU, /* these four in nanoseconds */
    STRETCH_BLOCKED,
    STRETCH_WOKEN,
    STRETCH_PREEMPTED,
    STRETCH_WAITS,
    STRETCH_PREEMPTIONS,
    STRETCH_PARTS
};

/* The time between two polls. */
struct stretch {
    double of[STRETCH_PARTS];
};

/* See thread_poll.h. */
struct thread_poll {
    uint64_t time_ns;            /* of the last; 0 while the thread has switch records */
    struct thread_clocks clocks; /* the CPU time as far as it has been charged */
    uint64_t read_cpu_ns;
    uint64_t seen_running_ns; /* by the first CPU sample since, or 0 */
    struct thread_switches switches;
    struct stretch pace; /* the latest ones, in a fading sum */
    uint64_t random;
    uint64_t lineage; /* a hash of its parent's name */
    bool is_new;      /* born in the rest, and not polled yet */
    bool times_out;   /* as its latest waits did */
};

struct thread_state {
    uint32_t pid, tid;
    uint32_t own_tid; /* as its process sees it; 0 until its first snapshot */
    uint64_t serial;
    char name[TASK_NAME_BYTES];
    char earlier_name[TASK_NAME_BYTES];
    uint64_t renamed_ns;

    enum thread_phase phase;
    unsigned cpu; /* of its last switch */
    uint64_t since_ns;
    uint64_t found_ns;     /* when /proc last showed it */
    uint64_t run_start_ns; /* the end of its last wait that blocked; 0 while it is blocked, or if that is unknown */
    bool is_assumed;       /* the phase is what /proc suggested, and no record has confirmed it */
    bool is_listed;        /* in the table's `listed` */
    bool has_breakpoint;

    /* The wait that it is in. */
    struct thread_snapshot *snapshot;
    bool snapshot_was_tried;
    enum wait_kind reported_kind; /* what collectors were told of it, when they listed the threads in this window: */
    uint64_t reported_in_ns;

    struct wait_account account;
    struct seen_wait seen[SEEN_WAITS]; /* the last that had a snapshot, newest first */
    uint64_t ran_at_wakeup_ns;
    uint8_t last_kind;

    bool knows_clocks; /* how the scheduler's counts relate to ours: */
    uint64_t run_delay_ns;
    uint64_t charged_delay_ns; /* how much of that is in the account */
    uint64_t compared_cpu_ns;  /* the scheduler's count, and ran_ns at the same time: */
    uint64_t compared_ran_ns;
    uint64_t compared_ns;

    uint64_t ran_ns;
    uint64_t ran_window_ns; /* the start of the latest window that it ran in, and ran_ns at that time: */
    uint64_t ran_before_ns;
    struct cpu_estimate cpu_time;
    struct thread_poll poll;

    int64_t unexplained_faults; /* the counts that its exit has brought so far, less what samples stand for */
    uint64_t fault_room;        /* the most that those counts can have left over after their last samples */
};

void thread_state_rename(struct thread_state *thread, const char *name, uint64_t time_ns);
const char *thread_state_name_at(const struct thread_state *thread, uint64_t time_ns);

/* Ends the phase. A wait is not charged, so this is for a thread that was running. */
void thread_state_enter(struct thread_state *thread, enum thread_phase phase, uint64_t time_ns,
                        struct window_bounds windows);

/* Charges the wait that ends now and lets the thread run. Returns the reference to the snapshot that has its stack, or
 * NULL. */
struct thread_snapshot *thread_state_resume(struct thread_state *thread, uint64_t time_ns, struct window_bounds windows,
                                            struct wait *wait);

/* Notes the scheduler's counts, for a thread whose records have been read up to now. The two ways of counting CPU time
 * drift apart, so this is due again after it has run for a while. `lag_ns` is how old the count of a running thread can
 * be. */
void thread_state_compare_clocks(struct thread_state *thread, struct thread_clocks clocks, uint64_t lag_ns,
                                 uint64_t now_ns);

/* What it has run for beyond ran_ns; negative if some of that was no running. It needs knows_clocks. */
int64_t thread_state_unseen_cpu_ns(const struct thread_state *thread, struct thread_clocks clocks);

/* For a thread whose records from after `complete_until_ns` may be lost. Divides its time up to now by the scheduler's
 * counts, charges the part off the CPU as one wait, returns that, and lets the thread run. It needs knows_clocks. */
struct wait thread_state_bridge(struct thread_state *thread, struct thread_clocks clocks, uint64_t complete_until_ns,
                                uint64_t now_ns, struct window_bounds windows);

/* A wait whose kind a snapshot has shown. */
void thread_state_remember(struct thread_state *thread, uint64_t length_ns, enum wait_kind kind);

/* Takes the reference. The snapshot must have begun during the wait that the thread is in. */
void thread_state_add_snapshot(struct thread_state *thread, struct thread_snapshot *snapshot);

/* False if it is not waiting. Once `reported`, the kind stays for the rest of the window, so that the two collectors
 * of waits agree on whose it is. */
bool thread_state_ongoing(struct thread_state *thread, uint64_t now_ns, struct window_bounds windows, bool reported,
                          struct wait *wait);

/* Takes the count of one of its page fault events at its exit, and returns the faults that no sample stands for. The
 * kernel moves part-filled periods between related threads, so that is not simply the count's remainder. */
uint64_t thread_state_take_faults(struct thread_state *thread, uint64_t count, uint64_t period);

/* For a time that is the open window's start, or not before the thread's last record. */
uint64_t thread_state_ran_until(const struct thread_state *thread, uint64_t time_ns);

/* Notes its CPU time at the start of the latest window, once. */
void thread_state_mark_window(struct thread_state *thread, struct window_bounds windows);
struct cpu_account thread_state_cpu_account(struct thread_state *thread, struct window_bounds windows, uint64_t now_ns);
