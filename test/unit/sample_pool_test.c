#include "model/sample_pool.h"

#include "base/budget.h"
#include "model/sample_set.h"
#include "process/nameless_source.h"
#include "support/test.h"

#define DEPTH 18

/* The bits of its number choose each path's frames. The lowest is the outermost, so that paths part early. */
static struct sample_set *fill(struct sample_pool *pool, uint32_t paths)
{
    struct code_source *source = nameless_source_new("code");
    struct sample_set *set = sample_set_new_pooled(pool, 0);
    for (uint32_t path = 0; path < paths; path++) {
        struct frame frames[DEPTH];
        for (int i = 0; i < DEPTH; i++)
            frames[DEPTH - 1 - i] = (struct frame){source, path >> i & 1};
        uint32_t stack = sample_set_add_stack_of(set, 1, (struct stack){frames, DEPTH});
        sample_set_values(set, (struct sample_key){.stack = stack})[0]++;
    }
    code_source_release(source);
    return set;
}

static void one_set_holds_50000_stacks_of_one_process_in_the_default_memory(void **state UNUSED)
{
    struct budget budget = budget_divide(128 * MIB);
    struct sample_pool pool = {budget.own_set_bytes, budget.set_pool_bytes};
    struct sample_set *set = fill(&pool, 50000);
    assert_int_equal(sample_set_counters(set)->overflow, 0);
    sample_set_trim(set);
    assert_int_equal(sample_set_bytes(set), sample_set_own_bytes(set) + budget.set_pool_bytes - pool.free_bytes);
    sample_set_free(set);
    assert_int_equal(pool.free_bytes, budget.set_pool_bytes);
}

static void four_full_sets_keep_to_the_pool_and_the_last_still_has_room(void **state UNUSED)
{
    struct budget budget = budget_divide(BUDGET_MIN_BYTES);
    struct sample_pool pool = {budget.own_set_bytes, budget.set_pool_bytes};
    struct sample_set *sets[PROFILE_COUNT];
    size_t bytes = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(sets); i++) {
        sets[i] = fill(&pool, 60000);
        bytes += sample_set_bytes(sets[i]);
        assert_true(sample_set_counters(sets[i])->overflow > 0);
        assert_true(sample_set_row_count(sets[i]) > 1000);
    }
    assert_in_range(bytes, 0, PROFILE_COUNT * budget.own_set_bytes + budget.set_pool_bytes);
    for (size_t i = 0; i < ARRAY_LENGTH(sets); i++)
        sample_set_free(sets[i]);
    assert_int_equal(pool.free_bytes, budget.set_pool_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_set_holds_50000_stacks_of_one_process_in_the_default_memory),
        cmocka_unit_test(four_full_sets_keep_to_the_pool_and_the_last_still_has_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
