#include "engine/bpf/moved_pids.h"
#include "support/test.h"

static void write_move(struct shared_state *shared, uint64_t move, uint32_t pid)
{
    shared->moves[move % MAX_MOVES] = (move + 1) << 32 | pid;
}

static void a_move_that_is_counted_but_not_yet_written_is_taken_later(void **state UNUSED)
{
    static struct shared_state shared = {.move_count = 2};
    uint64_t taken = 0;
    pid_list pids = {0};
    write_move(&shared, 0, 41);
    assert_true(moved_pids_take(&shared, &taken, &pids));
    assert_int_equal(pids.count, 1);
    write_move(&shared, 1, 42);
    assert_true(moved_pids_take(&shared, &taken, &pids));
    assert_int_equal(pids.count, 2);
    assert_int_equal(pids.items[1], 42);
    array_clear(&pids);
}

static void a_move_that_is_overwritten_during_the_reading_is_missed_aloud(void **state UNUSED)
{
    static struct shared_state shared = {.move_count = 1};
    uint64_t taken = 0;
    pid_list pids = {0};
    write_move(&shared, MAX_MOVES, 42);
    assert_false(moved_pids_take(&shared, &taken, &pids));
    assert_int_equal(taken, 1);
    array_clear(&pids);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_move_that_is_counted_but_not_yet_written_is_taken_later),
        cmocka_unit_test(a_move_that_is_overwritten_during_the_reading_is_missed_aloud),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
