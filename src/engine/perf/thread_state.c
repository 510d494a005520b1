#include "engine/perf/thread_state.h"

#include "model/futex_call.h"

#include <limits.h>
#include <string.h>

#define FINEST_SHIFT 8
#define STEPS 8
#define MAX_DOUBLINGS_APART 4

void thread_state_rename(struct thread_state *thread, const char *name, uint64_t time_ns)
{
    if (strncmp(thread->name, name, TASK_NAME_BYTES - 1) == 0)
        return;
    memcpy(thread->earlier_name, thread->name, TASK_NAME_BYTES);
    memset(thread->name, 0, TASK_NAME_BYTES);
    memcpy(thread->name, name, strnlen(name, TASK_NAME_BYTES - 1));
    thread->renamed_ns = time_ns;
}

const char *thread_state_name_at(const struct thread_state *thread, uint64_t time_ns)
{
    return time_ns < thread->renamed_ns && thread->earlier_name[0] ? thread->earlier_name : thread->name;
}

uint64_t thread_state_ran_until(const struct thread_state *thread, uint64_t time_ns)
{
    if (thread->ran_window_ns >= time_ns)
        return thread->ran_before_ns;
    bool is_running = thread->phase == THREAD_RUNNING && time_ns > thread->since_ns;
    return thread->ran_ns + (is_running ? time_ns - thread->since_ns : 0);
}

void thread_state_enter(struct thread_state *thread, enum thread_phase phase, uint64_t time_ns,
                        struct window_bounds windows)
{
    time_ns = MAX(time_ns, thread->since_ns);
    if (thread->phase == THREAD_RUNNING) {
        if (thread->ran_window_ns < windows.start_ns[0] && time_ns >= windows.start_ns[0]) {
            thread->ran_before_ns = thread_state_ran_until(thread, windows.start_ns[0]);
            thread->ran_window_ns = windows.start_ns[0];
        }
        thread->ran_ns += time_ns - thread->since_ns;
    }
    thread_snapshot_release(thread->snapshot);
    thread->snapshot = NULL;
    thread->snapshot_was_tried = thread->is_assumed = false;
    thread->reported_in_ns = 0;
    thread->phase = phase;
    thread->since_ns = time_ns;
}

/* A logarithm, in steps of an eighth of a doubling. */
static uint8_t scale(uint64_t time_ns)
{
    uint64_t units = MIN(MAX(time_ns >> FINEST_SHIFT, STEPS), UINT32_MAX);
    int doublings = 63 - __builtin_clzll(units / STEPS);
    return (uint8_t)(doublings * STEPS + (int)((units >> doublings) % STEPS));
}

static struct seen_wait traits_of(const struct thread_state *thread, uint64_t length_ns)
{
    return (struct seen_wait){.length = scale(length_ns),
                              .run = scale(thread->ran_ns - thread->ran_at_wakeup_ns),
                              .kind_before = thread->last_kind};
}

static enum wait_kind guess_kind(const struct thread_state *thread, uint64_t length_ns)
{
    struct seen_wait wait = traits_of(thread, length_ns);
    enum wait_kind kind = WAIT_OTHER;
    int nearest = INT_MAX;
    for (int age = 0; age < SEEN_WAITS && thread->seen[age].kind != WAIT_CPU; age++) {
        const struct seen_wait *seen = &thread->seen[age];
        int difference = abs(seen->length - wait.length) + abs(seen->run - wait.run);
        int distance = difference + (seen->kind_before == wait.kind_before ? 0 : 2 * STEPS) + age / 2;
        if (difference <= MAX_DOUBLINGS_APART * STEPS && distance < nearest) {
            nearest = distance;
            kind = seen->kind;
        }
    }
    return kind;
}

void thread_state_remember(struct thread_state *thread, uint64_t length_ns, enum wait_kind kind)
{
    memmove(thread->seen + 1, thread->seen, sizeof(thread->seen) - sizeof(*thread->seen));
    thread->seen[0] = traits_of(thread, length_ns);
    thread->seen[0].kind = (uint8_t)kind;
}

static bool snapshot_knows_kind(const struct thread_state *thread, uint64_t until_ns)
{
    return thread->snapshot && thread->snapshot->kind_read_ns <= until_ns;
}

/* As an ongoing wait. */
static struct wait describe(const struct thread_state *thread, uint64_t now_ns, struct window_bounds windows)
{
    struct wait wait = {thread->since_ns, thread->since_ns, WAIT_ONGOING, .kind = WAIT_CPU};
    if (thread->phase != THREAD_BLOCKED)
        return wait;
    if (snapshot_knows_kind(thread, now_ns))
        wait = thread->snapshot->wait;
    else
        wait.kind = guess_kind(thread, now_ns - MIN(now_ns, thread->since_ns));
    wait.start_ns = thread->since_ns;
    wait.woken_ns = wait.end_ns = WAIT_ONGOING;
    wait.own_tid = thread->own_tid;
    if (thread->reported_in_ns && thread->reported_in_ns == windows.start_ns[0])
        wait.kind = thread->reported_kind;
    return wait;
}

/* No record tells of a wake-up. The kernel does count all runnable time, so what preemptions do not explain of it is
 * taken off the end of the next waits. */
static uint64_t take_wakeup_delay(struct thread_state *thread, uint64_t length_ns)
{
    uint64_t owed_ns = thread->run_delay_ns - MIN(thread->run_delay_ns, thread->charged_delay_ns);
    return MIN(owed_ns, length_ns);
}

static bool has_timed_out(const struct thread_state *thread, uint64_t time_ns)
{
    const struct thread_snapshot *snapshot = thread->snapshot;
    /* As in bpf/programs/timeouts.h, a length means nothing where the start was not seen. */
    if (snapshot->deadline_is_relative)
        return thread->is_assumed || futex_timed_out(thread->since_ns + snapshot->deadline_ns, time_ns);
    return snapshot->deadline_ns && futex_timed_out(snapshot->deadline_ns, time_ns);
}

struct thread_snapshot *thread_state_resume(struct thread_state *thread, uint64_t time_ns, struct window_bounds windows,
                                            struct wait *wait)
{
    time_ns = MAX(time_ns, thread->since_ns);
    uint64_t length_ns = time_ns - thread->since_ns;
    *wait = describe(thread, time_ns, windows);
    wait->end_ns = time_ns;
    if (thread->phase == THREAD_BLOCKED)
        wait->woken_ns = time_ns - take_wakeup_delay(thread, length_ns);
    thread->charged_delay_ns += time_ns - wait->woken_ns;
    wait_account_charge(&thread->account, wait, &windows);

    struct thread_snapshot *snapshot = NULL;
    if (snapshot_knows_kind(thread, time_ns)) {
        thread_state_remember(thread, length_ns, thread->snapshot->wait.kind);
        wait->awaits = has_timed_out(thread, time_ns) ? AWAITS_TIMEOUT : wait->awaits;
        snapshot = thread->snapshot->stack_read_ns <= time_ns ? thread_snapshot_hold(thread->snapshot) : NULL;
    }
    if (thread->phase == THREAD_BLOCKED) {
        thread->ran_at_wakeup_ns = thread->ran_ns;
        thread->last_kind = (uint8_t)wait->kind;
        thread->run_start_ns = time_ns;
    }
    thread_state_enter(thread, THREAD_RUNNING, time_ns, windows);
    return snapshot;
}

static void note_run_delay(struct thread_state *thread, uint64_t run_delay_ns)
{
    if (!thread->knows_clocks && !thread->run_delay_ns)
        thread->charged_delay_ns = run_delay_ns;
    thread->run_delay_ns = MAX(thread->run_delay_ns, run_delay_ns);
}

void thread_state_compare_clocks(struct thread_state *thread, struct thread_clocks clocks, uint64_t lag_ns,
                                 uint64_t now_ns)
{
    if (!clocks.cpu_ns)
        return;
    note_run_delay(thread, clocks.run_delay_ns);
    thread->knows_clocks = true;
    thread->compared_ns = now_ns;
    thread->compared_cpu_ns = clocks.cpu_ns;
    thread->compared_ran_ns = thread_state_ran_until(thread, now_ns);
    cpu_estimate_correct(&thread->cpu_time, thread->compared_ran_ns, clocks.cpu_ns,
                         thread->phase == THREAD_RUNNING ? lag_ns : 0);
}

int64_t thread_state_unseen_cpu_ns(const struct thread_state *thread, struct thread_clocks clocks)
{
    return (int64_t)((clocks.cpu_ns - thread->compared_cpu_ns) - (thread->ran_ns - thread->compared_ran_ns));
}

struct wait thread_state_bridge(struct thread_state *thread, struct thread_clocks clocks, uint64_t complete_until_ns,
                                uint64_t now_ns, struct window_bounds windows)
{
    now_ns = MAX(now_ns, thread->since_ns);
    int64_t left_ns = (int64_t)(now_ns - thread->since_ns) - thread_state_unseen_cpu_ns(thread, clocks);
    uint64_t length_ns = MIN((uint64_t)MAX(left_ns, 0), now_ns - MIN(thread->since_ns, complete_until_ns));
    uint64_t from_ns = MIN(thread->since_ns, now_ns - length_ns);
    thread->ran_ns -= MIN(thread->ran_ns, thread->since_ns - from_ns);

    /* Placed so that two windows share it as they share the stretch. */
    uint64_t boundary_ns = MIN(MAX(windows.start_ns[0], from_ns), now_ns);
    double earlier_share = (double)(boundary_ns - from_ns) / (double)MAX(now_ns - from_ns, 1);
    struct wait wait = {.start_ns = boundary_ns - (uint64_t)(earlier_share * (double)length_ns), .kind = WAIT_OTHER};
    wait.end_ns = wait.start_ns + length_ns;
    note_run_delay(thread, clocks.run_delay_ns);
    wait.woken_ns = wait.end_ns - take_wakeup_delay(thread, length_ns);
    thread->charged_delay_ns += wait.end_ns - wait.woken_ns;
    if (length_ns)
        wait_account_charge(&thread->account, &wait, &windows);

    thread->phase = THREAD_RUNNING;
    thread->since_ns = from_ns;
    thread_state_enter(thread, THREAD_BLOCKED, wait.start_ns, windows);
    thread_state_enter(thread, THREAD_RUNNING, wait.end_ns, windows);
    return wait;
}

void thread_state_add_snapshot(struct thread_state *thread, struct thread_snapshot *snapshot)
{
    thread_snapshot_release(thread->snapshot);
    thread->snapshot = snapshot;
    note_run_delay(thread, snapshot->clocks.run_delay_ns);
}

bool thread_state_ongoing(struct thread_state *thread, uint64_t now_ns, struct window_bounds windows, bool reported,
                          struct wait *wait)
{
    if (thread->phase != THREAD_BLOCKED && thread->phase != THREAD_RUNNABLE)
        return false;
    *wait = describe(thread, now_ns, windows);
    if (reported) {
        thread->reported_kind = wait->kind;
        thread->reported_in_ns = windows.start_ns[0];
    }
    return true;
}

uint64_t thread_state_take_faults(struct thread_state *thread, uint64_t count, uint64_t period)
{
    /* Any more than that were lost, or fell into a pause. */
    thread->fault_room += MIN(count, period - 1);
    thread->unexplained_faults += (int64_t)count;
    uint64_t faults = MIN((uint64_t)MAX(thread->unexplained_faults, 0), thread->fault_room);
    thread->fault_room -= faults;
    thread->unexplained_faults -= (int64_t)faults;
    return faults;
}

void thread_state_mark_window(struct thread_state *thread, struct window_bounds windows)
{
    cpu_estimate_mark(&thread->cpu_time, windows, thread_state_ran_until(thread, windows.start_ns[0]));
}

struct cpu_account thread_state_cpu_account(struct thread_state *thread, struct window_bounds windows, uint64_t now_ns)
{
    thread_state_mark_window(thread, windows);
    return cpu_estimate_account(&thread->cpu_time, now_ns, thread_state_ran_until(thread, now_ns));
}
