#include "support/test.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/go/goroutine_zones.h"
#include "runtime/task_budget.h"
#include "runtime/task_sampler.h"

#define WINDOW_NS (1000 * NS_PER_S)

struct made_runtime {
    struct runtime base;
    enum task_verdict verdict;
    atomic_int readings;
};

static enum task_verdict read_made(struct runtime *runtime, struct task_reading *reading)
{
    struct made_runtime *made = (struct made_runtime *)runtime;
    struct frame frame = {NULL, MARKER_UNKNOWN};
    task_reading_add(reading, &(struct suspended_task){{&frame, 1}, .wait = WAIT_LOCK}, 2.5);
    made->readings++;
    return made->verdict;
}

/* The off-CPU set of one window, in which the program has been read at least three times. */
static struct sample_set *record(enum task_verdict verdict)
{
    static const struct runtime_ops ops = {.read_tasks = read_made, .tasks_name = "made", .always_has_tasks = true};
    struct runtime_context context = {.ops = &ops};
    struct made_runtime made = {{.context = &context}, .verdict = verdict};
    struct task_sampler *sampler = task_sampler_new(MIB);
    struct program *program = program_new((uint32_t)getpid(), 0);
    struct window window = {.start_ns = NS_PER_S, .end_ns = NS_PER_S + WINDOW_NS, .frequency_hz = 500};
    task_sampler_add(sampler, program, &made.base);
    task_sampler_open(sampler, &window, window.start_ns);
    while (made.readings < 3)
        usleep(1000);
    struct sample_set *set = sample_set_new(MIB);
    assert_true(task_sampler_close(sampler, &window, false, set));
    task_sampler_free(sampler);
    program_release(program);
    return set;
}

static void tasks_that_wait_throughout_get_the_windows_length(void **state UNUSED)
{
    struct sample_set *set = record(TASKS_READ), *tasks = sample_set_tasks(set);
    int64_t total_ns = 0;
    for (size_t i = 0; i < sample_set_row_count(tasks); i++)
        total_ns += sample_set_row(tasks, i)->values[TASK_VALUE_WAITING];
    assert_in_range(total_ns, 5 * WINDOW_NS / 2 - 1, 5 * WINDOW_NS / 2 + 1);
    assert_int_equal(sample_set_coverage(set)->entries.count, 0);
    sample_set_free(set);
}

static void a_program_that_cannot_be_read_has_a_gap_and_no_tasks(void **state UNUSED)
{
    struct sample_set *set = record(TASKS_FAILED);
    assert_null(sample_set_tasks(set));
    assert_int_equal(sample_set_coverage(set)->entries.count, 1);
    sample_set_free(set);
}

/* Each takes its turn as the sampler would give it, on a clock of the test's own. */
static void an_agent_on_a_crowded_node_keeps_to_a_thousandth_of_a_cpu(void **state UNUSED)
{
    enum {
        PROGRAMS = 50
    };
    const uint64_t hour_ns = 3600 * NS_PER_S;
    struct task_budget budget = {0};
    struct task_pace paces[PROGRAMS] = {0};
    uint64_t due_ns[PROGRAMS] = {0}, readings[PROGRAMS] = {0}, spent_ns = 0;
    for (uint64_t now_ns = 0; now_ns < hour_ns;) {
        size_t next = 0;
        for (size_t i = 0; i < PROGRAMS; i++)
            next = due_ns[i] < due_ns[next] ? i : next;
        now_ns = MAX(due_ns[next], now_ns + task_budget_debt_ns(&budget));
        task_budget_earn(&budget, 20, now_ns);
        /* The first has more tasks than any quota. */
        uint64_t cost_ns = 150 * NS_PER_US + (next ? 0 : task_pace_quota(&paces[next]) * 15 * NS_PER_US);
        task_budget_spend(&budget, cost_ns);
        spent_ns += cost_ns;
        readings[next]++;
        due_ns[next] = now_ns + task_pace_next_ns(&paces[next], &budget, cost_ns, 1.0 / PROGRAMS, 15 * NS_PER_S);
    }
    assert_in_range(spent_ns, hour_ns / 1100, hour_ns / 1000 + 50 * NS_PER_MS);
    assert_true(readings[0] >= 3600 / 30);
    assert_true(readings[1] >= 3600 / 15);
}

struct estimate {
    double all;
    double rare; /* in the worst reading */
};

/* One run of the list holds a kind of its own. The first reading, which looks at every zone, is left out. */
static struct estimate estimate_counts(size_t length)
{
    const int readings = 200;
    const uint32_t rare_run = 1234 * GOROUTINE_RUN;
    struct goroutine_zones zones = {0};
    struct task_reading reading = {.quota = 128, .random_state = 1};
    struct estimate estimate = {0, 1};
    for (int turn = 0; turn <= readings; turn++) {
        goroutine_pick_list picks = {0};
        assert_true(goroutine_zones_pick(&zones, length, &reading, &picks));
        assert_true(picks.count <= (turn ? 66 : 4096));
        double rare = 0;
        for (size_t i = 0; i < picks.count; i++) {
            struct goroutine_pick *pick = &picks.items[i];
            pick->kinds = pick->first == rare_run ? 1 : GOROUTINE_RUN / (float)length;
            estimate.all += turn ? (double)pick->weight * GOROUTINE_RUN / readings : 0;
            rare += pick->first == rare_run ? pick->weight : 0;
        }
        estimate.rare = fabs(rare - 1) > fabs(estimate.rare - 1) ? rare : estimate.rare;
        goroutine_zones_score(&zones, &picks);
        array_clear(&picks);
    }
    array_clear(&zones.scores);
    return estimate;
}

static void a_small_part_of_the_goroutines_gives_their_number_and_has_the_rare_ones(void **state UNUSED)
{
    assert_float_equal(estimate_counts(100000).rare, 1, 0);
    assert_float_equal(estimate_counts(100000).all, 100000, 1000);
    assert_float_equal(estimate_counts(1000000).all, 1000000, 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_that_wait_throughout_get_the_windows_length),
        cmocka_unit_test(a_program_that_cannot_be_read_has_a_gap_and_no_tasks),
        cmocka_unit_test(an_agent_on_a_crowded_node_keeps_to_a_thousandth_of_a_cpu),
        cmocka_unit_test(a_small_part_of_the_goroutines_gives_their_number_and_has_the_rare_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
