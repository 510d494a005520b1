#include "engine/perf/buffer_plan.h"
#include "engine/perf/sample_record.h"
#include "engine/perf/thread_state.h"
#include "support/test.h"

#define MS NS_PER_MS
#define START_NS (1000 * MS)

static const struct window_bounds first_window = {.start_ns = {START_NS}};

static struct wait_total total_of(const struct thread_state *thread, struct window_bounds windows, enum wait_kind kind)
{
    return wait_account_read(&thread->account, NULL, windows.start_ns[0], CLOCK_NEVER).of[kind];
}

struct script {
    struct thread_state thread;
    uint64_t now_ns;
};

static struct script start_script(void)
{
    return (struct script){{.phase = THREAD_RUNNING, .since_ns = START_NS}, START_NS};
}

static void block_after(struct script *script, uint64_t run_ns)
{
    script->now_ns += run_ns;
    thread_state_enter(&script->thread, THREAD_BLOCKED, script->now_ns, first_window);
}

static void take_snapshot(struct script *script, enum wait_kind kind, uint64_t reading_ns, uint64_t run_delay_ns)
{
    struct thread_snapshot *snapshot = calloc(1, sizeof(*snapshot));
    assert_non_null(snapshot);
    *snapshot = (struct thread_snapshot){.references = 1,
                                         .start_ns = script->now_ns,
                                         .kind_read_ns = script->now_ns,
                                         .stack_read_ns = script->now_ns + reading_ns,
                                         .wait.kind = kind,
                                         .clocks.run_delay_ns = run_delay_ns};
    thread_state_add_snapshot(&script->thread, snapshot);
}

/* Returns whether the wait has a stack. */
static bool resume_after(struct script *script, uint64_t wait_ns, struct wait *wait)
{
    script->now_ns += wait_ns;
    struct thread_snapshot *snapshot = thread_state_resume(&script->thread, script->now_ns, first_window, wait);
    bool has_stack = snapshot;
    thread_snapshot_release(snapshot);
    return has_stack;
}

static enum wait_kind kind_of_unseen(struct script *script, uint64_t run_ns, uint64_t wait_ns)
{
    struct wait wait;
    block_after(script, run_ns);
    assert_false(resume_after(script, wait_ns, &wait));
    return wait.kind;
}

static void an_unseen_wait_takes_the_kind_of_a_similar_one_or_none(void **state UNUSED)
{
    struct script script = start_script();
    struct wait wait;
    assert_int_equal(kind_of_unseen(&script, MS, MS), WAIT_OTHER);
    block_after(&script, 5 * MS);
    take_snapshot(&script, WAIT_LOCK, 0, 0);
    assert_true(resume_after(&script, MS, &wait));
    block_after(&script, MS / 20);
    take_snapshot(&script, WAIT_TIMER, 0, 0);
    assert_true(resume_after(&script, MS, &wait));

    assert_int_equal(kind_of_unseen(&script, 4 * MS, MS), WAIT_LOCK);
    assert_int_equal(kind_of_unseen(&script, MS / 15, MS), WAIT_TIMER);
    assert_int_equal(kind_of_unseen(&script, 4 * MS, MS / 100), WAIT_OTHER);
    assert_int_equal(total_of(&script.thread, first_window, WAIT_LOCK).blocked_ns, 2 * MS);
}

static void a_stack_that_was_read_after_the_wakeup_is_not_used(void **state UNUSED)
{
    struct script script = start_script();
    struct wait wait;
    block_after(&script, MS);
    take_snapshot(&script, WAIT_POLL, 2 * MS, 0);
    assert_false(resume_after(&script, MS, &wait));
    assert_int_equal(wait.kind, WAIT_POLL);
}

static void runnable_time_that_no_preemption_explains_ends_a_wait(void **state UNUSED)
{
    struct script script = start_script();
    struct wait wait;
    block_after(&script, MS);
    take_snapshot(&script, WAIT_TIMER, 0, 500 * MS);
    resume_after(&script, 10 * MS, &wait);
    thread_state_enter(&script.thread, THREAD_RUNNABLE, script.now_ns, first_window);
    resume_after(&script, 4 * MS, &wait);
    block_after(&script, MS);
    take_snapshot(&script, WAIT_TIMER, 0, 507 * MS);
    resume_after(&script, 10 * MS, &wait);

    assert_int_equal(total_of(&script.thread, first_window, WAIT_CPU).runnable_ns, 4 * MS);
    assert_int_equal(total_of(&script.thread, first_window, WAIT_TIMER).runnable_ns, 3 * MS);
    assert_int_equal(total_of(&script.thread, first_window, WAIT_TIMER).blocked_ns, 17 * MS);
}

static void a_reported_kind_holds_until_the_next_window(void **state UNUSED)
{
    struct script script = start_script();
    struct wait wait;
    block_after(&script, MS);
    assert_true(thread_state_ongoing(&script.thread, script.now_ns, first_window, true, &wait));
    take_snapshot(&script, WAIT_LOCK, 0, 0);
    thread_state_ongoing(&script.thread, script.now_ns, first_window, true, &wait);
    assert_int_equal(wait.kind, WAIT_OTHER);
    thread_state_ongoing(&script.thread, 2 * START_NS, window_bounds_next(first_window, 2 * START_NS), true, &wait);
    assert_int_equal(wait.kind, WAIT_LOCK);
    thread_snapshot_release(script.thread.snapshot);
}

static void a_run_is_split_at_the_start_of_a_window(void **state UNUSED)
{
    struct script script = start_script();
    struct window_bounds second = window_bounds_next(first_window, START_NS + 30 * MS);
    assert_int_equal(thread_state_ran_until(&script.thread, second.start_ns[0]), 30 * MS);
    thread_state_enter(&script.thread, THREAD_BLOCKED, START_NS + 50 * MS, second);
    assert_int_equal(thread_state_ran_until(&script.thread, second.start_ns[0]), 30 * MS);
    assert_int_equal(thread_state_ran_until(&script.thread, START_NS + 90 * MS), 50 * MS);
}

static void a_stretch_without_records_is_divided_by_the_schedulers_counts(void **state UNUSED)
{
    struct script script = start_script();
    thread_state_compare_clocks(&script.thread, (struct thread_clocks){700 * MS, 40 * MS, 0}, 0, START_NS);
    struct window_bounds second = window_bounds_next(first_window, START_NS + 25 * MS);
    uint64_t now_ns = START_NS + 100 * MS;
    thread_state_bridge(&script.thread, (struct thread_clocks){720 * MS, 50 * MS, 0}, START_NS, now_ns, second);

    assert_int_equal(thread_state_ran_until(&script.thread, second.start_ns[0]), 5 * MS);
    assert_int_equal(thread_state_ran_until(&script.thread, now_ns), 20 * MS);
    assert_int_equal(total_of(&script.thread, first_window, WAIT_OTHER).blocked_ns, 20 * MS);
    assert_int_equal(total_of(&script.thread, second, WAIT_OTHER).blocked_ns, 50 * MS);
    assert_int_equal(total_of(&script.thread, second, WAIT_OTHER).runnable_ns, 10 * MS);
}

static void a_wait_that_passed_for_running_is_put_right(void **state UNUSED)
{
    struct script script = start_script();
    thread_state_compare_clocks(&script.thread, (struct thread_clocks){.cpu_ns = MS}, 0, START_NS);
    block_after(&script, 90 * MS);
    uint64_t now_ns = START_NS + 100 * MS;
    thread_state_bridge(&script.thread, (struct thread_clocks){.cpu_ns = 31 * MS}, START_NS, now_ns, first_window);
    assert_int_equal(thread_state_ran_until(&script.thread, now_ns), 30 * MS);
    assert_int_equal(total_of(&script.thread, first_window, WAIT_OTHER).blocked_ns, 70 * MS);
}

static void cpu_time_goes_on_from_the_kernels_count_at_the_rate_that_it_had(void **state UNUSED)
{
    struct script script = start_script();
    script.thread.cpu_time.account.first.time_ns = START_NS;
    thread_state_compare_clocks(&script.thread, (struct thread_clocks){.cpu_ns = 700 * MS}, 0, START_NS);
    block_after(&script, 100 * MS);
    thread_state_compare_clocks(&script.thread, (struct thread_clocks){.cpu_ns = 810 * MS}, 4 * MS, script.now_ns);
    struct wait wait;
    resume_after(&script, 100 * MS, &wait);
    struct window_bounds second = window_bounds_next(first_window, script.now_ns + 10 * MS);
    struct cpu_account account = thread_state_cpu_account(&script.thread, second, script.now_ns + 30 * MS);
    assert_in_range(cpu_account_read(&account, START_NS, second.start_ns[0]).cpu_ns, 121 * MS - 1, 121 * MS);
    assert_in_range(cpu_account_read(&account, second.start_ns[0], CLOCK_NEVER).cpu_ns, 22 * MS - 1, 22 * MS + 1);
}

static void faults_after_the_last_samples_are_counted_once(void **state UNUSED)
{
    /* One sample was taken, on whichever CPU. */
    struct thread_state thread = {.unexplained_faults = -127};
    assert_int_equal(thread_state_take_faults(&thread, 100, 127), 0);
    assert_int_equal(thread_state_take_faults(&thread, 60, 127), 160 - 127);
    /* The samples of all these fell into a pause. */
    assert_int_equal(thread_state_take_faults(&(struct thread_state){0}, 1000000, 127), 126);
}

static void the_buffers_fit_the_kernels_default_allowance_and_hold_several_stacks(void **state UNUSED)
{
    for (unsigned cpus = 1; cpus <= 1024; cpus *= 2) {
        size_t allowance_bytes = 516 * KIB + 8 * MIB / cpus;
        struct budget budget = budget_divide(128 * MIB);
        struct buffer_plan plan = buffer_plan_make(&budget, cpus, allowance_bytes);
        size_t bytes = 128 * KIB + 4 * (4 * KIB) + plan.thread_ring_bytes;
        for (int kind = PROFILE_CPU; kind <= PROFILE_ALLOC; kind++) {
            bytes += plan.sample_ring_bytes[kind];
            assert_true(plan.sample_ring_bytes[kind] >= 8 * (size_t)plan.stack_bytes[kind]);
        }
        assert_true(bytes <= allowance_bytes);
    }
}

static void a_sample_that_ends_early_is_refused(void **state UNUSED)
{
    struct {
        struct perf_event_header header;
        uint64_t words[64];
    } record = {{.size = sizeof(record)}, {[4] = 1000 /* frames */}};
    struct perf_sample sample;
    assert_false(perf_sample_parse(&record.header, false, &sample));
    record.words[4] = 0;
    assert_true(perf_sample_parse(&record.header, false, &sample));
    record.words[5] = PERF_SAMPLE_REGS_ABI_64;
    record.header.size = 10 * sizeof(uint64_t);
    assert_false(perf_sample_parse(&record.header, false, &sample));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unseen_wait_takes_the_kind_of_a_similar_one_or_none),
        cmocka_unit_test(a_stack_that_was_read_after_the_wakeup_is_not_used),
        cmocka_unit_test(runnable_time_that_no_preemption_explains_ends_a_wait),
        cmocka_unit_test(a_reported_kind_holds_until_the_next_window),
        cmocka_unit_test(a_run_is_split_at_the_start_of_a_window),
        cmocka_unit_test(a_stretch_without_records_is_divided_by_the_schedulers_counts),
        cmocka_unit_test(a_wait_that_passed_for_running_is_put_right),
        cmocka_unit_test(cpu_time_goes_on_from_the_kernels_count_at_the_rate_that_it_had),
        cmocka_unit_test(faults_after_the_last_samples_are_counted_once),
        cmocka_unit_test(the_buffers_fit_the_kernels_default_allowance_and_hold_several_stacks),
        cmocka_unit_test(a_sample_that_ends_early_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
