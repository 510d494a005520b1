#include "support/test.h"

#include <stdio.h>
#include <string.h>

#include "batch/coverage_list.h"
#include "engine/engine_gaps.h"
#include "engine/perf/access.h"
#include "process/program.h"

static const struct coverage_gap gap = {PROFILES_ALL, COVERAGE_PARTIAL, "a reason", NULL};

static struct window window_at(uint64_t index)
{
    return (struct window){.start_ns = 100 * index, .end_ns = 100 * index + 100, .profiles = PROFILES_ALL};
}

static void open_window(struct standing_gaps *gaps, uint64_t index)
{
    struct window window = window_at(index);
    standing_gaps_open_window(gaps, &window);
}

/* Closes it as the scheduler does, once the next is open. */
static size_t close_window(struct standing_gaps *gaps, uint64_t index)
{
    struct coverage coverage = {0};
    struct window window = window_at(index);
    open_window(gaps, index + 1);
    standing_gaps_copy(gaps, &window, &coverage);
    size_t count = coverage.entries.count;
    coverage_clear(&coverage);
    return count;
}

static void a_removed_gap_lasts_to_the_end_of_its_window(void **state UNUSED)
{
    struct standing_gaps *gaps = standing_gaps_new();
    open_window(gaps, 1);
    standing_gaps_add(gaps, &gap);
    assert_int_equal(close_window(gaps, 1), 1);
    standing_gaps_remove(gaps, &gap);
    assert_int_equal(close_window(gaps, 2), 1);
    assert_int_equal(close_window(gaps, 3), 0);
    standing_gaps_free(gaps);
}

static void a_program_that_ends_before_an_overdue_window_opens_is_in_both(void **state UNUSED)
{
    struct standing_gaps *gaps = standing_gaps_new();
    open_window(gaps, 1);
    struct program *program = program_new(7, 150);
    program->end_ns = 210;
    program_leave_gaps(program, gaps);
    program_add_gap(program, &gap);
    program_release(program);
    assert_int_equal(close_window(gaps, 1), 1);
    assert_int_equal(close_window(gaps, 2), 1);
    assert_int_equal(close_window(gaps, 3), 0);
    standing_gaps_free(gaps);
}

static void a_program_with_too_many_gaps_says_so(void **state UNUSED)
{
    struct program *program = program_new(7, 0);
    for (int i = 0; i < 1000; i++) {
        char reason[16];
        snprintf(reason, sizeof(reason), "%d", i);
        program_add_gap(program, &(struct coverage_gap){PROFILES_ALL, COVERAGE_NONE, reason, NULL});
    }
    struct coverage coverage = {0};
    struct window window = window_at(1);
    program_copy_gaps(program, &window, &coverage);
    assert_int_equal(coverage.entries.count, PROGRAM_MAX_GAPS);
    assert_string_equal(coverage.entries.items[0].gap.reason, "0");
    assert_true(coverage_gap_equals(&coverage.entries.items[PROGRAM_MAX_GAPS - 1].gap, &coverage_no_room));
    coverage_clear(&coverage);
    program_release(program);
}

static void a_profile_that_the_batch_lacks_is_listed_only_for_its_failure(void **state UNUSED)
{
    struct coverage coverage = {0};
    coverage_add(&coverage, NULL, &(struct coverage_gap){PROFILE_BIT(PROFILE_LOCK), COVERAGE_NONE, "failed", NULL});
    coverage_add(&coverage, NULL, &(struct coverage_gap){PROFILES_OF_WAITS, COVERAGE_PARTIAL, "a detail", NULL});
    bool failed = false;
    json_t *list = coverage_list_json(&coverage, PROFILE_BIT(PROFILE_CPU), &failed);
    assert_int_equal(json_array_size(list), 1);
    assert_string_equal(json_string_value(json_object_get(json_array_get(list, 0), "reason")), "failed");
    json_decref(list);
    coverage_clear(&coverage);
}

static void pressure_is_one_windows_gap_and_missed_threads_stay(void **state UNUSED)
{
    struct profiler_counters before = {.threads_missed = 3, .memory_pressure = 1, .processes_dropped = 2};
    struct profiler_counters after = before;
    after.threads_missed++;
    after.memory_pressure++;
    struct standing_gaps *gaps = standing_gaps_new();
    struct coverage coverage = {0};
    open_window(gaps, 1);
    engine_gaps_from_counters(&before, &after, gaps, &coverage);
    assert_int_equal(coverage.entries.count, 1);
    assert_true(coverage_gap_equals(&coverage.entries.items[0].gap, &engine_gap_memory_pressure));
    assert_int_equal(close_window(gaps, 1), 1);
    assert_int_equal(close_window(gaps, 2), 1);
    coverage_clear(&coverage);
    standing_gaps_free(gaps);
}

static void a_refusal_names_the_capability_that_the_setting_wants(void **state UNUSED)
{
    static const struct {
        struct perf_refusal refusal;
        const char *words;
    } cases[] = {
        {{EACCES, 3, false}, "CAP_SYS_ADMIN, and CAP_PERFMON is not enough"},
        {{EACCES, 4, true}, "CAP_SYS_ADMIN, and CAP_PERFMON is not enough"},
        {{EPERM, 3, true}, "--cap-add SYS_ADMIN (Kubernetes: securityContext.capabilities.add: [SYS_ADMIN]"},
        {{EPERM, 2, true}, "--cap-add PERFMON (Kubernetes: securityContext.capabilities.add: [PERFMON]"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        assert_int_equal(perf_access_explain(&cases[i].refusal, &error), -1);
        assert_non_null(strstr(error.text, cases[i].words));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_removed_gap_lasts_to_the_end_of_its_window),
        cmocka_unit_test(a_program_that_ends_before_an_overdue_window_opens_is_in_both),
        cmocka_unit_test(a_program_with_too_many_gaps_says_so),
        cmocka_unit_test(a_profile_that_the_batch_lacks_is_listed_only_for_its_failure),
        cmocka_unit_test(pressure_is_one_windows_gap_and_missed_threads_stay),
        cmocka_unit_test(a_refusal_names_the_capability_that_the_setting_wants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
