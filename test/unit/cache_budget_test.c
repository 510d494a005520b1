#include "base/macros.h"
#include "runtime/cache_budget.h"
#include "support/test.h"

#define PROGRAMS 50

static void charge_all(struct cache_budget *budget, size_t charged[PROGRAMS], size_t bytes)
{
    for (size_t i = 0; i < PROGRAMS; i++)
        cache_budget_charge(budget, &charged[i], bytes);
}

static void fifty_services_keep_their_caches_until_memory_is_tight(void **state UNUSED)
{
    atomic_bool is_tight = false;
    struct cache_budget budget = {.share_bytes = 2 * MIB, .is_tight = &is_tight};
    size_t charged[PROGRAMS] = {0};
    charge_all(&budget, charged, 400 * KIB);
    assert_false(cache_budget_is_overdrawn(&budget, charged[0]));
    is_tight = true;
    assert_true(cache_budget_is_overdrawn(&budget, charged[0]));
    charge_all(&budget, charged, 0);
    assert_int_equal(budget.used_bytes + budget.holder_count, 0);
}

static void only_a_cache_that_is_larger_than_its_part_gives_way(void **state UNUSED)
{
    atomic_bool is_tight = false;
    struct cache_budget budget = {.share_bytes = 2 * MIB, .is_tight = &is_tight};
    size_t charged[PROGRAMS] = {0};
    charge_all(&budget, charged, MIB);
    cache_budget_charge(&budget, &charged[0], 100 * KIB);
    assert_false(cache_budget_is_overdrawn(&budget, charged[0]));
    assert_true(cache_budget_is_overdrawn(&budget, charged[1]));
}

static void one_program_cannot_take_all_the_room_and_without_a_guard_there_is_only_the_share(void **state UNUSED)
{
    atomic_bool is_tight = false;
    struct cache_budget budget = {.share_bytes = 2 * MIB, .is_tight = &is_tight};
    size_t charged = 0;
    cache_budget_charge(&budget, &charged, 5 * MIB);
    assert_true(cache_budget_is_overdrawn(&budget, charged));
    cache_budget_charge(&budget, &charged, 3 * MIB);
    assert_false(cache_budget_is_overdrawn(&budget, charged));
    budget.is_tight = NULL;
    assert_true(cache_budget_is_overdrawn(&budget, charged));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fifty_services_keep_their_caches_until_memory_is_tight),
        cmocka_unit_test(only_a_cache_that_is_larger_than_its_part_gives_way),
        cmocka_unit_test(one_program_cannot_take_all_the_room_and_without_a_guard_there_is_only_the_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
