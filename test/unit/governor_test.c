/* The governor in a loop with a made-up node, whose costs follow the rates that it is given. */
#include "schedule/governor.h"

#include "support/test.h"

#define CPU_PERIOD_NS (10 * NS_PER_MS)
#define LIMIT 0.01

/* In CPUs, at the full rates. */
struct load {
    unsigned processes;
    double cpu_of_each;
    double parts_of_each[COST_PART_COUNT];
    double own;
    double sampling; /* if any, the engine has no costs of its own */
    double idle_switches;
    double marker; /* of one more process */
    double snapshots;
    double records; /* of one more process's switches, which rest with the rate */
    double polling;
};

struct node {
    struct governor *governor;
    struct cost_reading reading;
};

static struct node node_new(unsigned cpu_count, struct governor_config config)
{
    struct node node = {governor_new(config),
                        {.time_ns = 1, .cpu_count = cpu_count, .cpu_period_ns = CPU_PERIOD_NS, .rates = FULL_RATES}};
    governor_update(node.governor, &node.reading);
    return node;
}

static struct cost run(struct node *node, const struct load *load, unsigned seconds)
{
    struct cost_reading *reading = &node->reading;
    for (uint64_t tick = 0; tick < seconds * NS_PER_S / GOVERNOR_TICK_NS; tick++) {
        reading->time_ns += GOVERNOR_TICK_NS;
        reading->threads_ns += (uint64_t)(load->own * GOVERNOR_TICK_NS);
        uint64_t sampling_ns = (uint64_t)(load->sampling * reading->rates.of[COST_CPU_SAMPLES] * GOVERNOR_TICK_NS);
        reading->threads_ns += sampling_ns;
        reading->sampling_ns += sampling_ns;
        uint64_t snapshots_ns = (uint64_t)(load->snapshots * reading->rates.of[COST_WAIT_STACKS] * GOVERNOR_TICK_NS);
        reading->threads_ns += snapshots_ns;
        reading->engine.snapshots_ns += snapshots_ns;
        reading->has_looks = load->sampling <= 0;
        reading->engine.hooked_ns += (uint64_t)(reading->rates.of[COST_SWITCHES] * GOVERNOR_TICK_NS);
        reading->engine.targets[COST_IDLE_SLOT].part_ns[COST_SWITCHES] +=
            (uint64_t)(load->idle_switches * reading->rates.of[COST_SWITCHES] * GOVERNOR_TICK_NS);
        reading->engine.targets[load->processes].marker_ns += (uint64_t)(load->marker * GOVERNOR_TICK_NS);
        struct target_cost *switching = &reading->engine.targets[load->processes];
        *(reading->rates.of[COST_SWITCHES] < 1 ? &switching->spared_ns : &switching->part_ns[COST_SWITCHES]) +=
            (uint64_t)(load->records * GOVERNOR_TICK_NS);
        reading->engine.polling_cpus = load->polling;
        for (unsigned process = 0; process < load->processes; process++) {
            struct target_cost *target = &reading->engine.targets[process];
            target->cpu_samples += (uint64_t)(load->cpu_of_each * GOVERNOR_TICK_NS / CPU_PERIOD_NS);
            for (int part = 0; part < COST_PART_COUNT; part++) {
                uint64_t ns = (uint64_t)(load->parts_of_each[part] * reading->rates.of[part] * GOVERNOR_TICK_NS);
                target->part_ns[part] += ns;
                reading->engine.bpf_ns += ns;
            }
        }
        reading->rates = governor_update(node->governor, reading);
    }
    return governor_cost(node->governor, true);
}

static struct cost settled(unsigned cpu_count, bool is_asked_for, struct load load)
{
    struct node node = node_new(cpu_count, (struct governor_config){LIMIT, is_asked_for});
    run(&node, &load, 120);
    struct cost cost = run(&node, &load, 15);
    governor_free(node.governor);
    return cost;
}

static void a_light_load_keeps_every_rate(void **state UNUSED)
{
    struct cost cost = settled(2, true, (struct load){10, 0.02, {1e-4, 1e-4, 1e-5, 1e-5}, .own = 0.004});
    for (int part = 0; part < COST_PART_COUNT; part++)
        assert_float_equal(cost.rates.of[part], 1, 1e-6);
    assert_float_equal(cost.node_share, (10 * 2.2e-4 + 0.004) / 2, 1e-6);
}

static void one_busy_target_on_a_large_node_is_protected(void **state UNUSED)
{
    struct cost cost = settled(128, false, (struct load){1, 1, {0.12, 0.001, 0.0003, 0}, .own = 0.01});
    assert_in_range(cost.worst_target_share * 1e4, 50, 100);
    assert_float_equal(cost.rates.of[COST_WAIT_STACKS], 1, 1e-6);
}

static void so_is_a_server_of_many_processes(void **state UNUSED)
{
    struct cost cost = settled(128, false, (struct load){20, 0.1, {0.002, 0.001, 0, 0}, .own = 0.01});
    assert_in_range((double)cost.bpf_ns / (2 * 15 * NS_PER_S) * 1e4, 50, 100);
}

static void the_idle_task_of_a_large_node_is_no_target(void **state UNUSED)
{
    struct load load = {.processes = 40, .cpu_of_each = 1, .parts_of_each = {0.001}, .idle_switches = 0.04};
    struct cost cost = settled(64, false, load);
    assert_float_equal(cost.rates.of[COST_SWITCHES], 1, 1e-6);
    assert_float_equal(cost.worst_target_share, 0.002, 1e-6);
}

static void own_threads_come_off_the_nodes_allowance(void **state UNUSED)
{
    struct load load = {2, 1, {0.02, 0.004, 0, 0}, .own = 0.008};
    assert_in_range(settled(2, false, load).node_share * 1e4, 50, 100);
}

static void a_cost_that_follows_no_rate_does_not_starve_the_profiles(void **state UNUSED)
{
    struct cost cost = settled(2, true, (struct load){1, 0.1, {0.001, 0.001, 0.0001, 0}, .own = 0.5});
    for (int part = 0; part < COST_PART_COUNT; part++)
        assert_float_equal(cost.rates.of[part], 1, 1e-6);
}

static void hooks_that_cost_less_than_resting_stay_on_a_full_node(void **state UNUSED)
{
    struct load load = {.processes = 100, .parts_of_each = {3e-5}, .own = 0.02};
    assert_float_equal(settled(2, false, load).rates.of[COST_SWITCHES], 1, 1e-6);
    load.parts_of_each[COST_SWITCHES] = 1e-4;
    assert_true(settled(2, false, load).rates.of[COST_SWITCHES] < 0.5);
}

static void one_programs_marker_is_counted_and_does_not_thin_anothers_heap(void **state UNUSED)
{
    struct load load = {.processes = 1, .cpu_of_each = 1, .parts_of_each[COST_ALLOCATIONS] = 0.001, .marker = 0.02};
    struct cost cost = settled(8, false, load);
    assert_float_equal(cost.rates.of[COST_ALLOCATIONS], 1, 1e-6);
    assert_float_equal(cost.worst_target_share, 0.04, 1e-6);
}

static void the_frequency_is_lowered_only_if_that_is_allowed(void **state UNUSED)
{
    struct load load = {1, 1, {[COST_CPU_SAMPLES] = 0.05}, .own = 0};
    assert_float_equal(settled(8, false, load).rates.of[COST_CPU_SAMPLES], 1, 1e-6);
    assert_in_range(settled(8, true, load).worst_target_share * 1e4, 50, 100);
}

static void unwinding_in_own_threads_lowers_the_frequency(void **state UNUSED)
{
    struct load load = {.own = 0.004, .sampling = 0.2};
    assert_in_range(settled(2, true, load).node_share * 1e4, 50, 100);
    assert_float_equal(settled(2, false, load).rates.of[COST_CPU_SAMPLES], 1, 1e-6);
    load = (struct load){.own = 0.5, .sampling = 0.002};
    assert_float_equal(settled(2, true, load).rates.of[COST_CPU_SAMPLES], 1, 1e-6);
}

static void snapshots_are_thinned_on_a_small_node_but_not_beyond_use(void **state UNUSED)
{
    struct load load = {.own = 0.004, .sampling = 0.002, .snapshots = 0.05};
    assert_in_range(settled(2, true, load).node_share * 1e4, 50, 100);
    assert_float_equal(settled(16, false, load).rates.of[COST_WAIT_STACKS], 1, 1e-6);
    load.own = 0.5;
    assert_float_equal(settled(2, true, load).rates.of[COST_WAIT_STACKS], 0.1, 1e-6);
    assert_float_equal(settled(2, false, load).rates.of[COST_WAIT_STACKS], 0.4, 1e-6);
}

static double recorded_share(struct node *node, double records, double polling, unsigned seconds)
{
    struct load load = {.sampling = 0.002, .records = records, .polling = polling};
    return run(node, &load, seconds).rates.of[COST_SWITCHES];
}

static void switch_records_rest_while_they_exceed_the_limit_and_polls_are_cheaper(void **state UNUSED)
{
    struct node node = node_new(8, (struct governor_config){LIMIT, false});
    assert_float_equal(recorded_share(&node, 0.004, 0.001, 20), 1, 1e-6);
    assert_float_equal(recorded_share(&node, 0.02, 0.03, 20), 1, 1e-6);
    assert_true(recorded_share(&node, 0.02, 0.001, 2) <= 0.25);
    assert_float_equal(recorded_share(&node, 0, 0.001, 6), 0, 1e-6);
    assert_float_equal(recorded_share(&node, 0.004, 0.001, 20), 0, 1e-6);
    recorded_share(&node, 0.001, 0.001, 5);
    assert_float_equal(recorded_share(&node, 0.001, 0.001, 1), 1, 1e-6);
    governor_free(node.governor);
}

static void a_storm_is_met_at_once_and_the_rates_come_back_after_it(void **state UNUSED)
{
    struct node node = node_new(8, (struct governor_config){LIMIT, false});
    const struct load calm = {1, 1, {0.0001}, .own = 0}, storm = {1, 1, {0.12}, .own = 0};
    run(&node, &calm, 60);
    run(&node, &storm, 3);
    assert_true(run(&node, &storm, 3).worst_target_share < LIMIT);
    run(&node, &calm, 15);
    assert_float_equal(run(&node, &calm, 1).rates.of[COST_SWITCHES], 1, 1e-6);
    governor_free(node.governor);
}

static void without_a_limit_it_only_measures(void **state UNUSED)
{
    struct node node = node_new(2, (struct governor_config){0});
    struct cost cost = run(&node, &(struct load){1, 1, {0.12}, .own = 0.02}, 10);
    assert_float_equal(cost.worst_target_share, 0.12, 1e-6);
    assert_float_equal(cost.node_share, 0.07, 1e-6);
    assert_int_equal(cost.threads_ns, 200 * NS_PER_MS);
    governor_free(node.governor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_light_load_keeps_every_rate),
        cmocka_unit_test(one_busy_target_on_a_large_node_is_protected),
        cmocka_unit_test(so_is_a_server_of_many_processes),
        cmocka_unit_test(the_idle_task_of_a_large_node_is_no_target),
        cmocka_unit_test(own_threads_come_off_the_nodes_allowance),
        cmocka_unit_test(a_cost_that_follows_no_rate_does_not_starve_the_profiles),
        cmocka_unit_test(hooks_that_cost_less_than_resting_stay_on_a_full_node),
        cmocka_unit_test(one_programs_marker_is_counted_and_does_not_thin_anothers_heap),
        cmocka_unit_test(the_frequency_is_lowered_only_if_that_is_allowed),
        cmocka_unit_test(unwinding_in_own_threads_lowers_the_frequency),
        cmocka_unit_test(snapshots_are_thinned_on_a_small_node_but_not_beyond_use),
        cmocka_unit_test(switch_records_rest_while_they_exceed_the_limit_and_polls_are_cheaper),
        cmocka_unit_test(a_storm_is_met_at_once_and_the_rates_come_back_after_it),
        cmocka_unit_test(without_a_limit_it_only_measures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
