#include "support/test.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "runtime/go/goroutine_zones.h"
#include "runtime/task_budget.h"
#include "runtime/task_sampler.h"

#define WINDOW_NS (1000 * NS_PER_S)

#define KEPT_BYTES 1000

struct made_runtime {
    struct runtime base;
    _Atomic enum task_verdict verdict;
    uint64_t cost_ns;
    atomic_int readings;
    atomic_size_t room_bytes;
    atomic_bool is_to_hold; /* the next reading then does not end */
    atomic_bool holds;
};

static enum task_verdict read_made(struct runtime *runtime, struct task_reading *reading)
{
    struct made_runtime *made = (struct made_runtime *)runtime;
    for (; made->is_to_hold; usleep(1000))
        made->holds = true;
    struct frame frame = {NULL, MARKER_UNKNOWN};
    task_reading_add(reading, &(struct suspended_task){{&frame, 1}, .wait = WAIT_LOCK}, 2.5);
    for (uint64_t end_ns = clock_thread_cpu_ns() + made->cost_ns; clock_thread_cpu_ns() < end_ns;)
        continue;
    reading->kept_bytes = KEPT_BYTES;
    made->room_bytes = reading->room_bytes;
    enum task_verdict verdict = made->verdict;
    made->readings++;
    return verdict;
}

#define MAX_PROGRAMS 200

struct node {
    struct runtime_ops ops;
    struct runtime_context context;
    struct task_sampler *sampler;
    struct window window;
    size_t count;
    struct made_runtime runtimes[MAX_PROGRAMS];
    struct program *programs[MAX_PROGRAMS];
};

static int set_up(void **state)
{
    struct node *node = *state = calloc(1, sizeof(*node));
    node->ops = (struct runtime_ops){.read_tasks = read_made, .tasks_name = "made", .always_has_tasks = true};
    node->context = (struct runtime_context){.ops = &node->ops, .max_cache_bytes = MIB};
    node->sampler = task_sampler_new(MIB);
    node->window = (struct window){.start_ns = NS_PER_S, .end_ns = NS_PER_S + WINDOW_NS, .frequency_hz = 500};
    return 0;
}

static int tear_down(void **state)
{
    struct node *node = *state;
    node->runtimes[0].is_to_hold = false;
    task_sampler_free(node->sampler);
    int status = node->context.task_bytes ? -1 : 0;
    for (size_t i = 0; i < node->count; i++)
        program_release(node->programs[i]);
    free(node);
    return status;
}

static struct made_runtime *add_program(struct node *node, enum task_verdict verdict, uint64_t cost_ns)
{
    struct made_runtime *made = &node->runtimes[node->count];
    *made = (struct made_runtime){{.context = &node->context}, .verdict = verdict, .cost_ns = cost_ns};
    node->programs[node->count] = program_new((uint32_t)getpid(), 0);
    task_sampler_add(node->sampler, node->programs[node->count++], &made->base);
    return made;
}

static void await_readings(const struct made_runtime *made, int count)
{
    for (uint64_t end_ns = clock_monotonic_ns() + 20 * NS_PER_S; made->readings < count; usleep(1000))
        assert_true(clock_monotonic_ns() < end_ns);
}

/* So that no reading which is under way ends in a later window. */
static void read_and_hold(struct made_runtime *made)
{
    await_readings(made, 2);
    made->is_to_hold = true;
    for (uint64_t end_ns = clock_monotonic_ns() + 20 * NS_PER_S; !made->holds; usleep(1000))
        assert_true(clock_monotonic_ns() < end_ns);
}

static void open_window(struct node *node)
{
    task_sampler_open(node->sampler, &node->window, node->window.start_ns);
}

/* It is over as it opens, so nothing is read in it. */
static void pass_window(struct node *node, uint64_t length_ns)
{
    node->window.start_ns = node->window.end_ns;
    node->window.end_ns += length_ns;
    task_sampler_open(node->sampler, &node->window, node->window.end_ns);
}

struct outcome {
    double task_count;
    size_t gap_count;
};

static struct outcome close_window(struct node *node)
{
    struct sample_set *set = sample_set_new(MIB);
    assert_true(task_sampler_close(node->sampler, &node->window, false, set));
    struct outcome outcome = {0, sample_set_coverage(set)->entries.count};
    const struct sample_set *tasks = sample_set_tasks(set);
    for (size_t i = 0; tasks && i < sample_set_row_count(tasks); i++)
        outcome.task_count += (double)sample_set_row(tasks, i)->values[TASK_VALUE_WAITING] /
                              (double)(node->window.end_ns - node->window.start_ns);
    sample_set_free(set);
    return outcome;
}

static void assert_window(struct node *node, double task_count, size_t gap_count)
{
    struct outcome outcome = close_window(node);
    assert_true(fabs(outcome.task_count - task_count) < 1e-9);
    assert_int_equal(outcome.gap_count, gap_count);
}

static void tasks_that_wait_throughout_get_the_windows_length(void **state)
{
    open_window(*state);
    await_readings(add_program(*state, TASKS_READ, 0), 3);
    assert_window(*state, 2.5, 0);
}

static void a_program_that_cannot_be_read_has_a_gap_and_no_tasks(void **state)
{
    open_window(*state);
    await_readings(add_program(*state, TASKS_FAILED, 0), 3);
    assert_window(*state, 0, 1);
}

static void a_reading_stands_for_later_windows_that_have_none_but_not_for_ever(void **state)
{
    struct node *node = *state;
    node->window.end_ns = 61 * NS_PER_S;
    open_window(node);
    read_and_hold(add_program(node, TASKS_READ, 0));
    assert_window(node, 2.5, 0);
    for (int minute = 1; minute <= 17; minute++) {
        pass_window(node, 60 * NS_PER_S);
        struct outcome outcome = close_window(node);
        assert_int_equal(outcome.gap_count, 1);
        if (minute != 15)
            assert_float_equal(outcome.task_count, minute < 15 ? 2.5 : 0, 1e-6);
    }
}

static void a_reading_stands_for_a_later_window_only_while_its_program_lives(void **state)
{
    struct node *node = *state;
    node->window.end_ns = 61 * NS_PER_S;
    open_window(node);
    read_and_hold(add_program(node, TASKS_READ, 0));
    close_window(node);
    node->programs[0]->end_ns = 67 * NS_PER_S;
    pass_window(node, 60 * NS_PER_S);
    assert_window(node, 0.25, 1);
    pass_window(node, 60 * NS_PER_S);
    assert_window(node, 0, 0);
}

static void a_worker_whose_stacks_show_tasks_is_read_ahead_of_its_turn(void **state)
{
    struct node *node = *state;
    node->ops.always_has_tasks = false;
    for (size_t i = 0; i < MAX_PROGRAMS; i++)
        add_program(node, TASKS_UNUSED, NS_PER_MS);
    /* So many, at that cost, have their second turns after the window's end. */
    node->window.end_ns = 8 * NS_PER_S;
    open_window(node);
    for (size_t i = 0; i < MAX_PROGRAMS; i++)
        await_readings(&node->runtimes[i], 1);
    struct made_runtime *worker = &node->runtimes[0];
    worker->verdict = TASKS_READ;
    worker->base.stacks_show_tasks = true;
    await_readings(worker, 3);
    assert_true(close_window(node).task_count > 0);
    assert_int_equal(node->runtimes[1].readings, 1);
}

static void a_worker_whose_stacks_show_tasks_has_a_gap_until_it_is_read(void **state)
{
    struct node *node = *state;
    node->ops.always_has_tasks = false;
    struct made_runtime *worker = add_program(node, TASKS_UNUSED, 0);
    pass_window(node, NS_PER_S);
    assert_window(node, 0, 0);
    worker->base.stacks_show_tasks = true;
    pass_window(node, NS_PER_S);
    assert_window(node, 0, 1);
}

static void what_is_kept_of_one_program_is_not_room_for_another(void **state)
{
    open_window(*state);
    await_readings(add_program(*state, TASKS_READ, 0), 2);
    struct made_runtime *second = add_program(*state, TASKS_READ, 0);
    await_readings(second, 2);
    assert_int_equal(second->room_bytes, MIB - KEPT_BYTES);
}

static void only_the_program_with_a_dear_reading_waits_for_it(void **state UNUSED)
{
    struct task_budget budget = {0};
    task_budget_earn(&budget, 20, 0);
    /* 400 ms at a thousandth of a CPU, less what was saved. */
    assert_true(task_budget_spend(&budget, 400 * NS_PER_MS, 10) > 280 * NS_PER_S);
    assert_int_equal(task_budget_debt_ns(&budget), 0);
    assert_int_equal(task_budget_spend(&budget, NS_PER_MS, 10), 0);
}

static void programs_that_end_without_repaying_do_not_break_the_budget(void **state UNUSED)
{
    const uint64_t day_ns = 86400 * NS_PER_S;
    struct task_budget budget = {0};
    uint64_t spent_ns = 0;
    for (uint64_t now_ns = 0; now_ns < day_ns; now_ns += NS_PER_S) {
        task_budget_earn(&budget, 20, now_ns);
        if (!task_budget_debt_ns(&budget)) {
            task_budget_spend(&budget, 100 * NS_PER_MS, 1);
            spent_ns += 100 * NS_PER_MS;
        }
    }
    assert_in_range(spent_ns, day_ns / 1000, day_ns / 1000 + 1300 * NS_PER_MS);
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
        uint64_t repaying_ns = task_budget_spend(&budget, cost_ns, PROGRAMS);
        spent_ns += cost_ns;
        readings[next]++;
        due_ns[next] =
            now_ns + repaying_ns + task_pace_next_ns(&paces[next], &budget, cost_ns, 1.0 / PROGRAMS, 15 * NS_PER_S);
    }
    assert_in_range(spent_ns, hour_ns / 1100, hour_ns / 1000 + 130 * NS_PER_MS);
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

static void a_run_that_has_grown_since_it_was_read_is_read_again(void **state UNUSED)
{
    const uint32_t last_run = 3000 * GOROUTINE_RUN;
    struct goroutine_zones zones = {0};
    struct task_reading reading = {.quota = 128, .random_state = 1};
    goroutine_pick_list picks = {0};
    assert_true(goroutine_zones_pick(&zones, last_run + 1, &reading, &picks));
    picks.count = 0;
    assert_true(goroutine_zones_pick(&zones, last_run + GOROUTINE_RUN, &reading, &picks));
    assert_int_equal(picks.items[picks.count - 1].first, last_run);
    assert_float_equal(picks.items[picks.count - 1].weight, 1, 0);
    array_clear(&picks);
    array_clear(&zones.scores);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(tasks_that_wait_throughout_get_the_windows_length, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_program_that_cannot_be_read_has_a_gap_and_no_tasks, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_reading_stands_for_later_windows_that_have_none_but_not_for_ever, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_reading_stands_for_a_later_window_only_while_its_program_lives, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_worker_whose_stacks_show_tasks_is_read_ahead_of_its_turn, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_worker_whose_stacks_show_tasks_has_a_gap_until_it_is_read, set_up, tear_down),
        cmocka_unit_test_setup_teardown(what_is_kept_of_one_program_is_not_room_for_another, set_up, tear_down),
        cmocka_unit_test(only_the_program_with_a_dear_reading_waits_for_it),
        cmocka_unit_test(programs_that_end_without_repaying_do_not_break_the_budget),
        cmocka_unit_test(an_agent_on_a_crowded_node_keeps_to_a_thousandth_of_a_cpu),
        cmocka_unit_test(a_small_part_of_the_goroutines_gives_their_number_and_has_the_rare_ones),
        cmocka_unit_test(a_run_that_has_grown_since_it_was_read_is_read_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
