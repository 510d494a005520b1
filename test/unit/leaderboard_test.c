#include "select/leaderboard.h"

#include "base/macros.h"
#include "support/test.h"

enum {
    FIRST = 1,
    SECOND,
    IDLE
};

static bool second_passes(struct leaderboard *board, uint64_t key, uint64_t percent, uint64_t second)
{
    return leaderboard_score(board, key, percent * NS_PER_S / 100, NS_PER_S, second * NS_PER_S);
}

static void rivals_of_a_kind_do_not_take_turns_but_a_clear_winner_takes_over(void **state UNUSED)
{
    struct leaderboard board;
    leaderboard_init(&board, 1);
    for (uint64_t key = FIRST; key <= IDLE; key++)
        leaderboard_join(&board, key);
    uint64_t second = 1;
    for (; second < 200; second++) {
        assert_true(second_passes(&board, FIRST, second % 2 ? 70 : 30, second));
        assert_false(second_passes(&board, SECOND, second % 2 ? 30 : 70, second));
        assert_false(second_passes(&board, IDLE, 0, second));
    }
    for (uint64_t end = second + 5; second < end; second++) {
        second_passes(&board, FIRST, 5, second);
        second_passes(&board, SECOND, 50, second);
    }
    assert_false(second_passes(&board, FIRST, 5, second));
    assert_true(second_passes(&board, SECOND, 50, second));

    leaderboard_leave(&board, SECOND);
    assert_true(second_passes(&board, FIRST, 5, second + 1));
    leaderboard_clear(&board);
}

static void being_scored_first_is_no_advantage(void **state UNUSED)
{
    struct leaderboard board;
    leaderboard_init(&board, 1);
    leaderboard_join(&board, FIRST);
    leaderboard_join(&board, SECOND);
    assert_true(second_passes(&board, FIRST, 40, 1));
    for (uint64_t second = 2; second < 100; second++) {
        assert_false(second_passes(&board, SECOND, 56, second));
        /* A group of two, with the challenger's turn between theirs. */
        assert_true(second_passes(&board, FIRST, 1, second));
        assert_false(leaderboard_score(&board, SECOND, 0, 0, second * NS_PER_S));
        assert_true(second_passes(&board, FIRST, 39, second));
    }
    leaderboard_clear(&board);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rivals_of_a_kind_do_not_take_turns_but_a_clear_winner_takes_over),
        cmocka_unit_test(being_scored_first_is_no_advantage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
