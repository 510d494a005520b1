#include "base/budget.h"

#include "support/test.h"

static void the_shares_fit_in_the_total(void **state)
{
    (void)state;
    for (size_t total = BUDGET_MIN_BYTES; total < 8192 * MIB; total += total / 7) {
        struct budget budget = budget_divide(total);
        /* The kernel holds each ring once, and Quartet maps it twice. */
        size_t collector = 3 * budget.ring_bytes + budget.own_set_bytes;
        size_t sum = 4 * collector + budget.set_pool_bytes + budget.kernel_unwind_bytes + budget.host_unwind_bytes +
                     budget.process_bytes + budget.symbol_bytes + budget.runtime_bytes + budget.batch_queue_bytes +
                     budget.sink_queue_bytes;
        assert_in_range(sum, total / 3, total);
    }
}

static void a_ring_has_a_size_that_the_kernel_accepts(void **state)
{
    (void)state;
    for (size_t total = 1; total < 8192 * MIB; total = total * 3 / 2 + 1) {
        size_t ring_bytes = budget_divide(total).ring_bytes;
        assert_true(ring_bytes >= 64 * KIB);
        assert_int_equal(ring_bytes & (ring_bytes - 1), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shares_fit_in_the_total),
        cmocka_unit_test(a_ring_has_a_size_that_the_kernel_accepts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
