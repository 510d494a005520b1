/* Made-up threads, whose true times are known, read at uneven moments as /proc would show them. */
#include "base/random.h"
#include "engine/perf/thread_poll.h"
#include "support/test.h"

#define MS NS_PER_MS
#define START_NS (1000 * MS)
#define INTERVAL_NS (100 * MS)

static const struct window_bounds first_window = {.start_ns = {START_NS}};

/* It runs, waits for a lock, runs and sleeps, for ever. Each wait ends with some time in the run queue. */
struct rhythm {
    uint64_t run_ns, lock_ns, sleep_ns, queued_ns;
};

struct subject {
    struct thread_state thread;
    struct rhythm rhythm;
    struct first_stretches *firsts;
    double sampled_ns[WAIT_KIND_COUNT];
    uint64_t longest_ns;
};

static struct subject subject_of(struct rhythm rhythm, const char *name, struct first_stretches *firsts)
{
    struct subject subject = {.thread = {.serial = 1, .since_ns = START_NS, .knows_clocks = true}, rhythm, firsts};
    subject.thread.cpu_time = (struct cpu_estimate){.has_origin = true, .account.first.time_ns = START_NS};
    thread_state_rename(&subject.thread, name, 0);
    thread_poll_begin_new(&subject.thread, NULL);
    return subject;
}

static struct thread_reading truth_at(struct rhythm rhythm, uint64_t time_ns, enum wait_kind *kind)
{
    uint64_t cycle_ns = 2 * (rhythm.run_ns + rhythm.queued_ns) + rhythm.lock_ns + rhythm.sleep_ns;
    uint64_t halves = (time_ns - START_NS) / cycle_ns * 2, into_ns = (time_ns - START_NS) % cycle_ns;
    uint64_t first_half_ns = rhythm.run_ns + rhythm.lock_ns + rhythm.queued_ns;
    bool is_second = into_ns >= first_half_ns;
    halves += is_second;
    into_ns -= is_second ? first_half_ns : 0;
    bool has_left = into_ns >= rhythm.run_ns;
    *kind = is_second ? WAIT_TIMER : WAIT_LOCK;
    return (struct thread_reading){
        .time_ns = time_ns,
        .clocks = {halves * rhythm.run_ns + MIN(into_ns, rhythm.run_ns), halves * rhythm.queued_ns, halves + 1},
        .switches = {true, has_left && into_ns < rhythm.run_ns + (is_second ? rhythm.sleep_ns : rhythm.lock_ns),
                     halves + has_left, 0},
        .has_tried_snapshot = true};
}

static void take(struct subject *subject, struct polled_waits waits)
{
    for (size_t i = 0; i < waits.count; i++) {
        const struct wait *wait = &waits.items[i].wait;
        subject->sampled_ns[wait->kind] += (double)(wait->woken_ns - wait->start_ns) * waits.items[i].weight;
        subject->longest_ns = MAX(subject->longest_ns, wait->end_ns - wait->start_ns);
        thread_snapshot_release(waits.items[i].snapshot);
    }
}

static void read_at(struct subject *subject, uint64_t time_ns, struct window_bounds windows)
{
    enum wait_kind kind;
    struct thread_reading reading = truth_at(subject->rhythm, time_ns, &kind);
    reading.snapshot = reading.switches.is_blocked ? calloc(1, sizeof(*reading.snapshot)) : NULL;
    if (reading.snapshot)
        *reading.snapshot =
            (struct thread_snapshot){1, time_ns, time_ns, time_ns, .wait.kind = kind, .clocks = reading.clocks};
    take(subject, thread_poll_advance(&subject->thread, &reading, subject->firsts, INTERVAL_NS, windows));
    thread_snapshot_release(reading.snapshot);
}

static void read_until(struct subject *subject, uint64_t end_ns)
{
    uint64_t seed = 1;
    for (uint64_t time_ns = START_NS + INTERVAL_NS; time_ns < end_ns;
         time_ns += (uint64_t)((0.5 + random_fraction(&seed)) * INTERVAL_NS))
        read_at(subject, time_ns, first_window);
}

static struct wait_totals totals_of(const struct subject *subject, uint64_t start_ns, uint64_t end_ns)
{
    return wait_account_read(&subject->thread.account, NULL, start_ns, end_ns);
}

static void assert_near(double value, double truth, double share)
{
    assert_in_range(value, truth * (1 - share), truth * (1 + share));
}

static void totals_are_exact_in_each_window_and_kinds_are_sampled_in_time(void **state UNUSED)
{
    struct subject subject =
        subject_of((struct rhythm){MS / 20, MS / 5, 3 * MS / 5, MS / 20}, "worker", &(struct first_stretches){0});
    uint64_t length_ns = 200000 * MS, end_ns = START_NS + length_ns;
    read_until(&subject, end_ns);
    struct window_bounds second_window = window_bounds_next(first_window, end_ns);
    read_at(&subject, end_ns + 70 * MS, second_window);

    struct wait_totals totals = totals_of(&subject, START_NS, end_ns);
    struct wait_total lock = totals.of[WAIT_LOCK], timer = totals.of[WAIT_TIMER];
    assert_near((double)(lock.blocked_ns + timer.blocked_ns), 0.8 * (double)length_ns, 1e-3);
    assert_near((double)(lock.runnable_ns + timer.runnable_ns), 0.1 * (double)length_ns, 1e-3);
    assert_near((double)(lock.count + timer.count), 400000, 1e-3);
    struct cpu_account cpu = thread_state_cpu_account(&subject.thread, second_window, end_ns + 70 * MS);
    assert_near((double)cpu_account_read(&cpu, START_NS, end_ns).cpu_ns, 0.1 * (double)length_ns, 1e-5);

    assert_near((double)lock.blocked_ns, 0.2 * (double)length_ns, 0.15);
    assert_near(subject.sampled_ns[WAIT_LOCK], 0.2 * (double)length_ns, 0.15);
    assert_near(subject.sampled_ns[WAIT_TIMER], 0.6 * (double)length_ns, 0.1);
    assert_true(subject.longest_ns < MS);
    thread_snapshot_release(subject.thread.snapshot);
}

static void a_long_wait_is_never_longer_than_it_was(void **state UNUSED)
{
    struct subject subject =
        subject_of((struct rhythm){MS, 2000 * MS, 30 * MS, 0}, "slow", &(struct first_stretches){0});
    read_until(&subject, START_NS + 30000 * MS);
    assert_in_range(subject.longest_ns, 2000 * MS - 2 * INTERVAL_NS, 2000 * MS);
    thread_snapshot_release(subject.thread.snapshot);
}

static uint64_t blocked_of_unread(const char *name, struct first_stretches *firsts, uint64_t life_ns)
{
    struct subject unread = subject_of((struct rhythm){0}, name, firsts);
    take(&unread, thread_poll_end(&unread.thread, firsts, START_NS + life_ns, first_window));
    return totals_of(&unread, START_NS, CLOCK_NEVER).of[WAIT_LOCK].blocked_ns;
}

static void a_thread_that_ends_unread_goes_by_its_namesakes_if_enough_was_seen_of_them(void **state UNUSED)
{
    struct first_stretches firsts = {0};
    struct subject seen = subject_of((struct rhythm){MS, 100 * MS, MS, 0}, "request-1", &firsts);
    read_at(&seen, START_NS + 4 * MS, first_window);
    assert_near((double)blocked_of_unread("request-2", &firsts, 8 * MS), 6 * MS, 1e-5);
    assert_int_equal(blocked_of_unread("request-3", &firsts, 80 * MS), 0);
    assert_int_equal(blocked_of_unread("compiler", &firsts, 8 * MS), 0);
    thread_snapshot_release(seen.thread.snapshot);
}

static void a_last_wait_ends_at_a_cpu_sample_and_is_listed_as_far_as_it_was_seen(void **state UNUSED)
{
    struct first_stretches firsts = {0};
    struct subject subject = subject_of((struct rhythm){MS, 9000 * MS, MS, 0}, "late", &firsts);
    read_at(&subject, START_NS + 100 * MS, first_window);
    read_at(&subject, START_NS + 1000 * MS, first_window);
    subject.thread.poll.seen_running_ns = START_NS + 1500 * MS;
    take(&subject, thread_poll_end(&subject.thread, &firsts, START_NS + 2000 * MS, first_window));
    assert_near((double)totals_of(&subject, START_NS, CLOCK_NEVER).of[WAIT_LOCK].blocked_ns, 1499 * MS, 1e-5);
    assert_int_equal(subject.longest_ns, 900 * MS);
}

static void a_long_wait_lends_its_kind_to_no_stretch_of_short_ones(void **state UNUSED)
{
    struct subject subject =
        subject_of((struct rhythm){MS, 900 * MS, 50 * MS, 0}, "once", &(struct first_stretches){0});
    for (uint64_t time_ms = 20; time_ms < 940; time_ms += 100)
        read_at(&subject, START_NS + time_ms * MS, first_window);
    uint64_t lock_ns = totals_of(&subject, START_NS, CLOCK_NEVER).of[WAIT_LOCK].blocked_ns;
    for (uint64_t cycle = 1; cycle < 20; cycle++)
        read_at(&subject, START_NS + cycle * 952 * MS + MS / 2, first_window);
    assert_int_equal(totals_of(&subject, START_NS, CLOCK_NEVER).of[WAIT_LOCK].blocked_ns, lock_ns);
}

static void a_thread_that_gains_cpu_time_is_in_no_wait(void **state UNUSED)
{
    struct thread_state thread = {.phase = THREAD_BLOCKED};
    thread_poll_begin(&thread, (struct thread_clocks){MS, 0, 7}, START_NS);
    assert_true(thread_poll_is_in_same_wait(&thread, (struct thread_clocks){MS, 0, 7}));
    assert_false(thread_poll_is_in_same_wait(&thread, (struct thread_clocks){50 * MS, 0, 7}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_are_exact_in_each_window_and_kinds_are_sampled_in_time),
        cmocka_unit_test(a_long_wait_is_never_longer_than_it_was),
        cmocka_unit_test(a_thread_that_ends_unread_goes_by_its_namesakes_if_enough_was_seen_of_them),
        cmocka_unit_test(a_last_wait_ends_at_a_cpu_sample_and_is_listed_as_far_as_it_was_seen),
        cmocka_unit_test(a_long_wait_lends_its_kind_to_no_stretch_of_short_ones),
        cmocka_unit_test(a_thread_that_gains_cpu_time_is_in_no_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
