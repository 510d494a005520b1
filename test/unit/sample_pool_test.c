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
    struct sample_pool pool;
    sample_pool_init(&pool, &budget, NULL);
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
    struct sample_pool pool;
    sample_pool_init(&pool, &budget, NULL);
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

static void threads_keep_their_totals_apart_when_the_pool_is_empty(void **state UNUSED)
{
    struct budget budget = budget_divide(BUDGET_MIN_BYTES);
    struct sample_pool pool;
    sample_pool_init(&pool, &budget, NULL);
    struct sample_set *set = fill(&pool, 60000);
    sample_pool_borrow(&pool, 0, SIZE_MAX, true);
    struct process_identity *process = process_identity_new(1, NULL, 0);
    for (uint32_t tid = 1; tid <= 7000; tid++) {
        uint32_t thread = sample_set_add_thread(set, &(struct sample_thread){.process = process, .tid = tid});
        assert_int_not_equal(thread, SAMPLE_NO_THREAD);
        assert_int_equal(++sample_set_values(set, (struct sample_key){.thread = thread})[0], 1);
    }
    process_identity_release(process);
    sample_set_free(set);
}

static void stacks_get_only_a_share_while_memory_is_tight_and_totals_get_all(void **state UNUSED)
{
    atomic_bool is_tight = true;
    struct sample_pool pool;
    sample_pool_init(&pool, &(struct budget){.set_pool_bytes = 16 * MIB}, &is_tight);
    assert_int_equal(sample_pool_borrow(&pool, 0, 16 * MIB, false), 4 * MIB);
    is_tight = false;
    assert_int_equal(sample_pool_borrow(&pool, 4 * MIB, 16 * MIB, false), 8 * MIB);
    is_tight = true;
    assert_int_equal(sample_pool_borrow(&pool, 12 * MIB, 16 * MIB, true), 4 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_set_holds_50000_stacks_of_one_process_in_the_default_memory),
        cmocka_unit_test(four_full_sets_keep_to_the_pool_and_the_last_still_has_room),
        cmocka_unit_test(threads_keep_their_totals_apart_when_the_pool_is_empty),
        cmocka_unit_test(stacks_get_only_a_share_while_memory_is_tight_and_totals_get_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
