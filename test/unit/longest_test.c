#include "collect/longest.h"

#include "base/hash_table.h"
#include "support/test.h"

static void a_run_that_ends_just_after_a_window_does_keeps_its_stack(void **state UNUSED)
{
    struct hash_table runs = LONGEST_RUNS_EMPTY;
    struct sample_set *first = sample_set_new(MIB), *second = sample_set_new(MIB);
    struct sample sample = {.time_ns = 900 * NS_PER_MS, .origin.thread_serial = 7, .run_start_ns = 500 * NS_PER_MS};
    longest_add_cpu_sample(&runs, &sample, (struct sample_key){.stack = sample_set_add_marker(first, MARKER_UNKNOWN)});
    longest_carry_open_runs(&runs, first, second);
    sample_set_free(first);
    longest_offer_open_runs(&runs, second);
    assert_int_equal(sample_set_incidents(second)->count, 0);

    sample.time_ns = 1005 * NS_PER_MS;
    longest_end_run(&runs, &sample, second);
    assert_int_equal(sample_set_incidents(second)->count, 1);
    struct incident run = sample_set_incidents(second)->items[0];
    assert_int_equal(run.length_ns, 505 * NS_PER_MS);
    assert_int_equal(run.key.stack, sample_set_add_marker(second, MARKER_UNKNOWN));
    sample_set_free(second);
    hash_table_clear(&runs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_run_that_ends_just_after_a_window_does_keeps_its_stack)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
