/*
 * How polls stand in for switch records
 *
 * The scheduler's counts divide the stretch between two readings into running, runnable and blocked, so those totals
 * stay the kernel's. What the thread was blocked on is sampled in time: the stretch takes the kind of the snapshot at
 * its end, whose stack stands for the stretch's whole length. That is unbiased although busy threads are read more
 * often, since the time of a reading depends only on the earlier ones.
 *
 * Such a sample is no wait that anybody saw, so it is made too short for the lists of long ones, and weighted to
 * match. A wait that two readings find is real. It counts from the first of them to the last.
 *
 * Nothing can be read after an exit. The last stretch is then divided like the latest ones, or like the first ones of
 * like threads, and the CPU time is left to the samples.
 */
#include "engine/perf/thread_poll.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/random.h"

#define LONGEST_SAMPLE_NS (500 * NS_PER_US)
#define SEEN_LONG UINT8_MAX
#define LEAST_WEIGHT 1.001
#define PACE_MEMORY_NS (500 * NS_PER_MS)
#define KEPT_OF_FIRSTS 0.9
/* A shorter one, such as the start of a program, says little about a much longer time. */
#define TELLING_STRETCH_NS (10 * NS_PER_MS)
/* A thread is busy from either of these on, until a wait has lasted this long. */
#define BUSY_CPU_SHARE 0.02
#define BUSY_WAITS_PER_S 3
#define QUIET_WAIT_NS NS_PER_S

void thread_poll_begin(struct thread_state *thread, struct thread_clocks clocks, uint64_t time_ns)
{
    thread->poll = (struct thread_poll){.time_ns = MAX(time_ns, thread->since_ns),
                                        .clocks = clocks,
                                        .read_cpu_ns = clocks.cpu_ns,
                                        .random = thread->serial};
}

/* A pool's threads differ in their numbers. */
static uint64_t hash_name(const struct thread_state *thread, uint64_t seed)
{
    return XXH3_64bits_withSeed(thread->name, strcspn(thread->name, "0123456789"), seed);
}

void thread_poll_begin_new(struct thread_state *thread, const struct thread_state *parent)
{
    thread->poll = (struct thread_poll){.time_ns = thread->since_ns,
                                        .switches.is_known = true,
                                        .random = thread->serial,
                                        .lineage = parent ? hash_name(parent, 0) : 0,
                                        .is_new = true};
    thread->run_start_ns = 0;
    thread->phase = THREAD_RUNNING;
}

static void note_first_stretch(struct first_stretches *firsts, const struct thread_state *thread)
{
    uint64_t key = hash_name(thread, thread->poll.lineage);
    struct first_stretch *first = &firsts->slots[key % ARRAY_LENGTH(firsts->slots)];
    if (first->key != key)
        *first = (struct first_stretch){.key = key};
    for (int i = 0; i < STRETCH_PARTS; i++)
        first->sum.of[i] = first->sum.of[i] * KEPT_OF_FIRSTS + thread->poll.pace.of[i];
    first->kind = thread->seen[0].kind != WAIT_CPU ? thread->seen[0].kind : first->kind;
}

static void borrow_first_stretch(const struct first_stretches *firsts, struct thread_state *thread)
{
    uint64_t key = hash_name(thread, thread->poll.lineage);
    const struct first_stretch *first = &firsts->slots[key % ARRAY_LENGTH(firsts->slots)];
    if (first->key != key)
        return;
    for (int i = 0; i < STRETCH_PARTS; i++)
        thread->poll.pace.of[i] += first->sum.of[i];
    thread->seen[0].kind = thread->seen[0].kind != WAIT_CPU ? thread->seen[0].kind : first->kind;
}

bool thread_poll_is_in_same_wait(const struct thread_state *thread, struct thread_clocks clocks)
{
    return thread->phase == THREAD_BLOCKED && clocks.arrivals == thread->poll.clocks.arrivals &&
           clocks.cpu_ns == thread->poll.read_cpu_ns;
}

/* Its stack is that of the wait only if the thread has not had a CPU meanwhile. */
static bool has_stack(const struct thread_reading *reading)
{
    return reading->snapshot && reading->snapshot->clocks.arrivals == reading->clocks.arrivals;
}

static bool is_blocked(const struct thread_reading *reading)
{
    return has_stack(reading) || reading->switches.is_blocked;
}

bool thread_poll_is_in_same_run(const struct thread_state *thread, const struct thread_reading *reading)
{
    const struct thread_switches *before = &thread->poll.switches;
    return thread->phase != THREAD_BLOCKED && !is_blocked(reading) && before->is_known && reading->switches.is_known &&
           before->voluntary == reading->switches.voluntary;
}

static double length_of(const struct stretch *stretch)
{
    return stretch->of[STRETCH_CPU] + stretch->of[STRETCH_BLOCKED] + stretch->of[STRETCH_WOKEN] +
           stretch->of[STRETCH_PREEMPTED];
}

bool thread_poll_is_busy(const struct thread_state *thread)
{
    const struct stretch *pace = &thread->poll.pace;
    if (thread->phase != THREAD_BLOCKED || thread->poll.seen_running_ns)
        return true;
    return thread->poll.time_ns < thread->since_ns + QUIET_WAIT_NS &&
           (pace->of[STRETCH_CPU] >= BUSY_CPU_SHARE * length_of(pace) ||
            (pace->of[STRETCH_WAITS] > 1 && pace->of[STRETCH_WAITS] * NS_PER_S >= BUSY_WAITS_PER_S * length_of(pace)));
}

static double growth(uint64_t before, uint64_t now)
{
    return (double)(now - MIN(before, now));
}

/* The counts lag behind a thread that is running or runnable. What does not fit is left for the next stretch. */
static struct stretch divide(const struct thread_state *thread, const struct thread_reading *reading, bool ended_wait)
{
    const struct thread_poll *poll = &thread->poll;
    double length = growth(poll->time_ns, reading->time_ns);
    double cpu = MIN(growth(poll->clocks.cpu_ns, reading->clocks.cpu_ns), length);
    double runnable = thread_poll_is_in_same_run(thread, reading)
                          ? length - cpu
                          : MIN(growth(thread->charged_delay_ns, reading->clocks.run_delay_ns), length - cpu);
    double waits = growth(poll->clocks.arrivals, reading->clocks.arrivals), preemptions = 0;
    if (poll->switches.is_known && reading->switches.is_known) {
        waits = growth(poll->switches.voluntary, reading->switches.voluntary) + (thread->phase == THREAD_BLOCKED) -
                is_blocked(reading);
        preemptions = growth(poll->switches.involuntary, reading->switches.involuntary);
    }
    double woken = waits > 0 ? runnable * waits / (waits + preemptions) : 0;
    return (struct stretch){{[STRETCH_CPU] = cpu,
                             [STRETCH_BLOCKED] = length - cpu - runnable,
                             [STRETCH_WOKEN] = woken,
                             [STRETCH_PREEMPTED] = runnable - woken,
                             [STRETCH_WAITS] = MAX(waits - ended_wait, 0),
                             [STRETCH_PREEMPTIONS] = preemptions}};
}

/* For a stretch without a snapshot. A long wait would have been seen in it, so those serve only where there are no
 * others. */
static enum wait_kind draw_recent_kind(struct thread_state *thread)
{
    uint8_t kinds[SEEN_WAITS];
    size_t count = 0;
    for (size_t age = 0; age < SEEN_WAITS && thread->seen[age].kind != WAIT_CPU; age++) {
        if (thread->seen[age].length != SEEN_LONG)
            kinds[count++] = thread->seen[age].kind;
    }
    if (count)
        return kinds[(size_t)(random_fraction(&thread->poll.random) * (double)count)];
    return thread->seen[0].kind != WAIT_CPU ? thread->seen[0].kind : WAIT_OTHER;
}

/* Whether a wait of that length would have reached the snapshot's deadline. */
static bool reaches_deadline(const struct thread_snapshot *snapshot, double length_ns)
{
    return snapshot->deadline_ns &&
           length_ns >= growth(snapshot->deadline_is_relative ? 0 : snapshot->start_ns, snapshot->deadline_ns);
}

/* What a stretch is charged to. */
struct cause {
    enum wait_kind kind;
    struct thread_snapshot *snapshot; /* or NULL */
    double weight_ns;
};

static uint8_t awaited_in(const struct thread_state *thread, const struct thread_snapshot *snapshot)
{
    return thread->poll.times_out && snapshot->deadline_ns ? AWAITS_TIMEOUT : snapshot->wait.awaits;
}

static void add_sample(const struct thread_state *thread, const struct stretch *stretch, struct cause cause,
                       uint64_t end_ns, struct polled_waits *waits)
{
    double blocked = stretch->of[STRETCH_BLOCKED];
    double length = MAX(MIN(blocked / MAX(stretch->of[STRETCH_WAITS], 1), (double)LONGEST_SAMPLE_NS), 1);
    struct wait wait = cause.snapshot->wait;
    wait.end_ns = end_ns - 1;
    wait.woken_ns = wait.end_ns - (uint64_t)MIN(length * stretch->of[STRETCH_WOKEN] / MAX(blocked, 1), length);
    wait.start_ns = wait.woken_ns - (uint64_t)length;
    wait.own_tid = thread->own_tid;
    wait.awaits = awaited_in(thread, cause.snapshot);
    waits->items[waits->count++] =
        (struct polled_wait){thread_snapshot_hold(cause.snapshot), wait, MAX(cause.weight_ns / length, LEAST_WEIGHT)};
}

/* `age` is 0 for the latest window. */
static struct wait_totals *totals_in(struct thread_state *thread, struct window_bounds windows, unsigned age)
{
    struct window_waits *window = &thread->account.windows[window_bounds_slot(&windows, age)];
    if (window->start_ns != windows.start_ns[age])
        *window = (struct window_waits){.start_ns = windows.start_ns[age]};
    return &window->totals;
}

static void add_to_account(struct thread_state *thread, const uint64_t part[STRETCH_PARTS], enum wait_kind kind,
                           struct window_bounds windows, unsigned age)
{
    struct wait_totals *totals = totals_in(thread, windows, age);
    totals->of[kind].count += part[STRETCH_WAITS];
    totals->of[kind].blocked_ns += part[STRETCH_BLOCKED];
    totals->of[kind].runnable_ns += part[STRETCH_WOKEN];
    totals->of[WAIT_CPU].count += part[STRETCH_PREEMPTIONS];
    totals->of[WAIT_CPU].runnable_ns += part[STRETCH_PREEMPTED];
    thread->charged_delay_ns += part[STRETCH_WOKEN] + part[STRETCH_PREEMPTED];
    thread->ran_ns += part[STRETCH_CPU];
    thread->poll.clocks.cpu_ns += part[STRETCH_CPU];
}

/* Spreads `stretch`, scaled to fit, evenly from the last reading to `to_ns`. */
static void charge(struct thread_state *thread, const struct stretch *stretch, struct cause cause, uint64_t to_ns,
                   struct window_bounds windows, struct polled_waits *waits)
{
    uint64_t from_ns = thread->poll.time_ns;
    double length = MAX(length_of(stretch), 1), rounding = random_fraction(&thread->poll.random), done = 0;
    thread_state_enter(thread, THREAD_RUNNABLE, from_ns, windows);
    for (unsigned age = KEPT_WINDOWS; age--;) {
        if (!age)
            thread_state_mark_window(thread, windows);
        uint64_t end_ns = age ? MIN(windows.start_ns[age - 1], to_ns) : to_ns;
        double overlap =
            (double)wait_overlap(from_ns, to_ns, age < KEPT_WINDOWS - 1 ? windows.start_ns[age] : 0, end_ns);
        if (overlap <= 0)
            continue;
        uint64_t part[STRETCH_PARTS];
        for (int i = 0; i < STRETCH_PARTS; i++)
            part[i] = (uint64_t)(floor(stretch->of[i] * (done + overlap) / length + rounding) -
                                 floor(stretch->of[i] * done / length + rounding));
        done += overlap;
        add_to_account(thread, part, cause.kind, windows, age);
        thread_state_compare_clocks(thread, thread->poll.clocks, 0, end_ns);
        struct cause share = {cause.kind, cause.snapshot, cause.weight_ns * overlap / (double)(to_ns - from_ns)};
        if (cause.snapshot && part[STRETCH_BLOCKED])
            add_sample(thread, stretch, share, end_ns, waits);
    }
}

static bool is_in_long_wait(const struct thread_state *thread)
{
    return thread->phase == THREAD_BLOCKED && thread->since_ns < thread->poll.time_ns;
}

static void end_long_wait(struct thread_state *thread, uint64_t time_ns, struct window_bounds windows,
                          struct polled_waits *waits)
{
    struct polled_wait ended = {.weight = 1};
    ended.snapshot = thread_state_resume(thread, time_ns, windows, &ended.wait);
    if (!ended.snapshot)
        return;
    thread->seen[0].length = SEEN_LONG;
    ended.wait.awaits = awaited_in(thread, ended.snapshot);
    waits->items[waits->count++] = ended;
}

/* Each of these lengths is the most that the waits can have had. */
static bool has_timed_out(const struct thread_state *thread, const struct thread_reading *reading,
                          const struct stretch *stretch)
{
    double waits = stretch->of[STRETCH_WAITS] + is_in_long_wait(thread), blocked = stretch->of[STRETCH_BLOCKED];
    const struct thread_snapshot *snapshot = waits <= 1 ? thread->snapshot : reading->snapshot ?: thread->snapshot;
    /* As in bpf/programs/timeouts.h, a length means nothing where the start was not seen. */
    if (!snapshot)
        return true;
    if (waits > 1)
        return reaches_deadline(snapshot, length_of(stretch) / (waits - 1) - (length_of(stretch) - blocked) / waits);
    return snapshot->deadline_is_relative
               ? reaches_deadline(snapshot, growth(thread->since_ns, reading->time_ns) + blocked)
               : reaches_deadline(snapshot, growth(snapshot->start_ns, reading->time_ns));
}

static void stay_in_wait(struct thread_state *thread, const struct thread_reading *reading,
                         struct window_bounds windows)
{
    thread_state_mark_window(thread, windows);
    if (thread->snapshot && !is_in_long_wait(thread))
        thread->seen[0].length = SEEN_LONG;
    thread->poll.time_ns = reading->time_ns;
    thread->poll.seen_running_ns = 0;
    thread->snapshot_was_tried |= reading->has_tried_snapshot;
    if (thread->snapshot || !has_stack(reading))
        return;
    thread_state_add_snapshot(thread, thread_snapshot_hold(reading->snapshot));
    /* The wait then has its kind and stack, also if this reading is its last. */
    thread->poll.time_ns = MAX(reading->snapshot->stack_read_ns, reading->time_ns);
}

struct polled_waits thread_poll_advance(struct thread_state *thread, const struct thread_reading *reading,
                                        struct first_stretches *firsts, uint64_t interval_ns,
                                        struct window_bounds windows)
{
    struct thread_poll *poll = &thread->poll;
    struct polled_waits waits = {0};
    if (thread_poll_is_in_same_wait(thread, reading->clocks)) {
        stay_in_wait(thread, reading, windows);
        return waits;
    }
    bool ends_long_wait = is_in_long_wait(thread);
    struct stretch stretch = divide(thread, reading, ends_long_wait);
    poll->times_out = has_timed_out(thread, reading, &stretch);

    /* Where nobody looked, the last snapshot is the nearest. */
    struct thread_snapshot *seen = reading->has_tried_snapshot ? reading->snapshot : thread->snapshot;
    struct cause cause = {seen ? seen->wait.kind : draw_recent_kind(thread),
                          seen && (has_stack(reading) || !reading->has_tried_snapshot) ? thread_snapshot_hold(seen)
                                                                                       : NULL,
                          MAX(length_of(&stretch), poll->is_new ? (double)interval_ns : 0)};
    if (ends_long_wait) {
        /* The stretch has its own time in the run queue. */
        thread->run_delay_ns = thread->charged_delay_ns;
        end_long_wait(thread, poll->time_ns, windows, &waits);
    }
    if (reading->snapshot)
        thread_state_remember(thread, (uint64_t)(stretch.of[STRETCH_BLOCKED] / MAX(stretch.of[STRETCH_WAITS], 1)),
                              cause.kind);
    charge(thread, &stretch, cause, reading->time_ns, windows, &waits);
    thread_snapshot_release(cause.snapshot);

    thread_state_enter(thread, is_blocked(reading) ? THREAD_BLOCKED : THREAD_RUNNING, reading->time_ns, windows);
    if (has_stack(reading)) {
        thread_state_add_snapshot(thread, thread_snapshot_hold(reading->snapshot));
        /* The count of a blocked thread is whole, so any more than that was a hypervisor's. */
        thread->charged_delay_ns = MIN(thread->charged_delay_ns, reading->clocks.run_delay_ns);
    }
    poll->time_ns = reading->time_ns;
    poll->clocks.run_delay_ns = reading->clocks.run_delay_ns;
    poll->clocks.arrivals = reading->clocks.arrivals;
    poll->read_cpu_ns = reading->clocks.cpu_ns;
    poll->seen_running_ns = 0;
    poll->switches = reading->switches;
    double kept = exp(-length_of(&stretch) / (double)PACE_MEMORY_NS);
    for (int i = 0; i < STRETCH_PARTS; i++)
        poll->pace.of[i] = poll->pace.of[i] * kept + stretch.of[i];
    if (poll->is_new)
        note_first_stretch(firsts, thread);
    poll->is_new = false;
    return waits;
}

/* It counts as one wait only as far as it was seen. */
static void end_last_wait(struct thread_state *thread, uint64_t time_ns, struct window_bounds windows,
                          struct polled_waits *waits)
{
    struct cause cause = {thread->snapshot ? thread->snapshot->wait.kind : draw_recent_kind(thread),
                          thread->snapshot ? thread_snapshot_hold(thread->snapshot) : NULL,
                          growth(thread->poll.time_ns, time_ns)};
    end_long_wait(thread, thread->poll.time_ns, windows, waits);
    charge(thread, &(struct stretch){{[STRETCH_BLOCKED] = 1}}, cause, time_ns, windows, waits);
    thread_snapshot_release(cause.snapshot);
}

struct polled_waits thread_poll_end(struct thread_state *thread, const struct first_stretches *firsts, uint64_t time_ns,
                                    struct window_bounds windows)
{
    struct polled_waits waits = {0};
    struct thread_poll *poll = &thread->poll;
    double left_ns = growth(poll->time_ns, time_ns), needed_ns = MIN(left_ns / 2, (double)TELLING_STRETCH_NS);
    if (length_of(&poll->pace) < needed_ns)
        borrow_first_stretch(firsts, thread);
    if (is_in_long_wait(thread)) {
        end_last_wait(thread, MIN(poll->seen_running_ns ?: time_ns, time_ns), windows, &waits);
    } else if (left_ns > 0 && length_of(&poll->pace) >= needed_ns) {
        /* No stack, since the samples of like threads stand for this time already. */
        struct cause cause = {thread->snapshot ? thread->snapshot->wait.kind : draw_recent_kind(thread), NULL, 0};
        /* The pace counts only waits that have ended, and none had in most first stretches. */
        double blocked_share = poll->pace.of[STRETCH_BLOCKED] / MAX(length_of(&poll->pace), 1);
        if (thread->phase == THREAD_BLOCKED || (poll->is_new && random_fraction(&poll->random) < blocked_share))
            totals_in(thread, windows, 0)->of[cause.kind].count++;
        charge(thread, &poll->pace, cause, time_ns, windows, &waits);
    }
    cpu_estimate_give_up(&thread->cpu_time);
    return waits;
}
