#include "report/analysis/memory_growth.h"

#include "support/test.h"

static void a_long_history_keeps_its_ends_and_an_even_spread(void **state UNUSED)
{
    struct hash_table histories = HASH_TABLE_OF(struct memory_history, process);
    for (int64_t i = 1; i <= 1000; i++) {
        struct memory_point point = {i, .anonymous_bytes = i * (int64_t)MIB, .swapped_bytes = 3 * i * (int64_t)MIB,
                                     .inuse_bytes = i * (int64_t)MIB, .java_bytes = MEMORY_UNKNOWN};
        assert_true(memory_histories_add(&histories, 7, &point, 0));
        const struct memory_history *history = hash_table_at(&histories, 0);
        assert_in_range(history->points.count, MIN(i, MEMORY_HISTORY_POINTS / 2), MEMORY_HISTORY_POINTS);
        for (size_t k = 0; k + 1 < history->points.count; k++)
            assert_int_equal(history->points.items[k].time_ns, 1 + k * history->stride);
        assert_int_equal(memory_growth_of(history).private.growth_bytes, 4 * (i - 1) * MIB);
    }
    struct memory_growth growth = memory_growth_of(hash_table_at(&histories, 0));
    assert_float_equal(memory_growth_explained(&growth), 0.25, 1e-6);
    assert_int_equal(growth.java.last_bytes, MEMORY_UNKNOWN);
    memory_histories_clear(&histories);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_long_history_keeps_its_ends_and_an_even_spread)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
