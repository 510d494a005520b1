#include "select/cpu_ranking.h"

#include "base/macros.h"
#include "support/test.h"

enum {
    FIRST = 1,
    SECOND,
    IDLE
};

static bool second_passes(struct cpu_ranking *ranking, uint64_t key, uint64_t percent, uint64_t second)
{
    return cpu_ranking_score(ranking, key, percent * NS_PER_S / 100, NS_PER_S, second * NS_PER_S);
}

static void rivals_of_a_kind_do_not_take_turns_but_a_clear_winner_takes_over(void **state UNUSED)
{
    struct cpu_ranking ranking;
    cpu_ranking_init(&ranking, 1);
    for (uint64_t key = FIRST; key <= IDLE; key++)
        cpu_ranking_join(&ranking, key);
    uint64_t second = 1;
    for (; second < 200; second++) {
        assert_true(second_passes(&ranking, FIRST, second % 2 ? 70 : 30, second));
        assert_false(second_passes(&ranking, SECOND, second % 2 ? 30 : 70, second));
        assert_false(second_passes(&ranking, IDLE, 0, second));
    }
    for (uint64_t end = second + 5; second < end; second++) {
        second_passes(&ranking, FIRST, 5, second);
        second_passes(&ranking, SECOND, 50, second);
    }
    assert_false(second_passes(&ranking, FIRST, 5, second));
    assert_true(second_passes(&ranking, SECOND, 50, second));

    cpu_ranking_leave(&ranking, SECOND);
    assert_true(second_passes(&ranking, FIRST, 5, second + 1));
    cpu_ranking_clear(&ranking);
}

static void being_scored_first_is_no_advantage(void **state UNUSED)
{
    struct cpu_ranking ranking;
    cpu_ranking_init(&ranking, 1);
    cpu_ranking_join(&ranking, FIRST);
    cpu_ranking_join(&ranking, SECOND);
    assert_true(second_passes(&ranking, FIRST, 40, 1));
    for (uint64_t second = 2; second < 100; second++) {
        assert_false(second_passes(&ranking, SECOND, 56, second));
        /* A group of two, with the challenger's turn between theirs. */
        assert_true(second_passes(&ranking, FIRST, 1, second));
        assert_false(cpu_ranking_score(&ranking, SECOND, 0, 0, second * NS_PER_S));
        assert_true(second_passes(&ranking, FIRST, 39, second));
    }
    cpu_ranking_clear(&ranking);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rivals_of_a_kind_do_not_take_turns_but_a_clear_winner_takes_over),
        cmocka_unit_test(being_scored_first_is_no_advantage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
