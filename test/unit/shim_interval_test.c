#include "shim/interval.h"

#include <stdio.h>

#include "options/units.h"
#include "support/test.h"

static uint64_t interval_of(const char *value)
{
    char entry[128];
    snprintf(entry, sizeof(entry), "QUARTET_ALLOC_INTERVAL=%s", value);
    return interval_from_environment((char *[]){"QUARTET_ALLOC_INTERVALS=7", "QUARTET=3", entry, NULL});
}

static void reads_sizes_in_any_case(void **state)
{
    (void)state;
    assert_int_equal(interval_of("1"), 1);
    assert_int_equal(interval_of("4097"), 4097);
    assert_int_equal(interval_of("100B"), 100);
    assert_int_equal(interval_of("64k"), 65536);
    assert_int_equal(interval_of("64KB"), 65536);
    assert_int_equal(interval_of("64KiB"), 65536);
    assert_int_equal(interval_of("64kIb"), 65536);
    assert_int_equal(interval_of("1M"), 1048576);
    assert_int_equal(interval_of("1.5mib"), 1572864);
    assert_int_equal(interval_of("0.25G"), 268435456);
}

static void reads_what_the_command_line_reads(void **state)
{
    (void)state;
    static const char *const values[] = {"512Ki", "2 MiB", " 7\n", ".5m", "3.", "0.3k", "1.7", "0.001G"};
    for (size_t i = 0; i < sizeof(values) / sizeof(*values); i++) {
        uint64_t bytes;
        struct error error;
        assert_int_equal(units_parse_size(values[i], &bytes, &error), 0);
        assert_int_equal(interval_of(values[i]), bytes);
    }
}

static void cuts_huge_sizes_to_one_gibibyte(void **state)
{
    (void)state;
    static const char *const values[] = {"1g", "1.5g", "18446744073709551617", "17592186044416M"};
    for (size_t i = 0; i < sizeof(values) / sizeof(*values); i++)
        assert_int_equal(interval_of(values[i]), 1073741824);
}

static void falls_back_to_the_default(void **state)
{
    (void)state;
    static const char *const values[] = {"", "0", "0.1", "-1", "k", "1x", "1kk", "1ib", ".", "1 2", "0x10"};
    for (size_t i = 0; i < sizeof(values) / sizeof(*values); i++)
        assert_int_equal(interval_of(values[i]), 524288);
    assert_int_equal(interval_from_environment(NULL), 524288);
    assert_int_equal(interval_from_environment((char *[]){"HOME=/", NULL}), 524288);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_sizes_in_any_case),
        cmocka_unit_test(reads_what_the_command_line_reads),
        cmocka_unit_test(cuts_huge_sizes_to_one_gibibyte),
        cmocka_unit_test(falls_back_to_the_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
