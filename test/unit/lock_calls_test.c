#include "base/macros.h"
#include "batch/lock_calls.h"
#include "support/test.h"

/* A made-up program, in which function n lies at n * 0x100 and makes a call every 0x10 bytes. */
enum {
    UPDATE = 1,
    ENTER,
    LEAVE,
    TAKE_LOCK,
    BOTH,
    LOG,
    LOCK,
    UNLOCK,
    FUNCTION_COUNT
};

static const struct {
    const char *name;
    int callees[6];
} functions[FUNCTION_COUNT] = {
    [UPDATE] = {"update", {LOG, ENTER, BOTH, LEAVE, LOG}},
    [ENTER] = {"enter", {LOG, TAKE_LOCK}},
    [LEAVE] = {"leave", {UNLOCK}},
    [TAKE_LOCK] = {"take_lock", {LOCK}},
    [BOTH] = {"both", {LOCK, UNLOCK}},
    [LOG] = {"log", {0}},
    [LOCK] = {"pthread_mutex_lock@plt", {0}},
    [UNLOCK] = {"pthread_mutex_unlock@plt", {0}},
};

struct program {
    struct code_source source;
    int questions;
};

static uint64_t call_of(int function, size_t index)
{
    return (uint64_t)function * 0x100 + (index + 1) * 0x10;
}

static void describe(struct code_source *source, const uint64_t *addresses, size_t count, code_visitor *visit,
                     void *context)
{
    CONTAINER_OF(source, struct program, source)->questions++;
    for (size_t i = 0; i < count; i++) {
        assert_true(!i || addresses[i] > addresses[i - 1]);
        visit(context, i, &(struct code_line){.function = functions[addresses[i] / 0x100].name}, 1);
    }
}

static size_t list_calls(UNUSED struct code_source *source, uint64_t address, struct call_site *calls, size_t capacity)
{
    int function = (int)(address / 0x100);
    size_t count = 0;
    for (const int *callee = functions[function].callees; *callee && count < capacity; callee++, count++)
        calls[count] = (struct call_site){call_of(function, count), (uint64_t)*callee * 0x100, false};
    return count;
}

static struct program program_with(const char *build_id)
{
    static const struct code_source_ops ops = {.describe = describe, .list_calls = list_calls};
    return (struct program){.source = {.ops = &ops, .path = "/bin/shop", .build_id = build_id}};
}

static void wrappers_are_followed_with_one_question_for_each_level(UNUSED void **state)
{
    struct lock_calls *analysis = lock_calls_new(NULL, 0);
    struct program program = program_with("01");
    static const int held[] = {0, 0, 1, 1, 0};
    for (size_t i = 0; i < ARRAY_LENGTH(held); i++) {
        struct locking locking = lock_calls_of_frame(analysis, (struct frame){&program.source, call_of(UPDATE, i)});
        assert_int_equal(locking.held, held[i]);
        assert_int_equal(locking.callee, functions[UPDATE].callees[i] * 0x100);
        assert_true(locking.unlocks && locking.lock_count == 1 && locking.lock_sites[0] == call_of(UPDATE, 1));
    }
    assert_int_equal(program.questions, 3);
    lock_calls_free(analysis);
}

static void prepared_frames_share_their_questions(UNUSED void **state)
{
    struct lock_calls *analysis = lock_calls_new(NULL, 0);
    struct program programs[] = {program_with("01"), program_with("02")};
    static const int holders[] = {LEAVE, BOTH, ENTER, UPDATE};
    struct frame frames[2 * ARRAY_LENGTH(holders)];
    for (size_t i = 0; i < ARRAY_LENGTH(frames); i++)
        frames[i] = (struct frame){&programs[i % 2].source, call_of(holders[i / 2], 1)};
    lock_calls_prepare(analysis, frames, ARRAY_LENGTH(frames));
    static const int held[FUNCTION_COUNT] = {[BOTH] = 1};
    static const size_t lock_counts[FUNCTION_COUNT] = {[BOTH] = 1, [ENTER] = 1, [UPDATE] = 1};
    for (size_t i = 0; i < ARRAY_LENGTH(frames); i++) {
        struct locking locking = lock_calls_of_frame(analysis, frames[i]);
        assert_int_equal(locking.held, held[frames[i].address / 0x100]);
        assert_int_equal(locking.lock_count, lock_counts[frames[i].address / 0x100]);
    }
    assert_int_equal(programs[0].questions, 3);
    assert_int_equal(programs[1].questions, 3);
    lock_calls_free(analysis);
}

static int questions_in_a_new_window(struct lock_calls *analysis, struct program *program, const char *build_id)
{
    lock_calls_begin_window(analysis);
    *program = program_with(build_id);
    assert_int_equal(lock_calls_of_frame(analysis, (struct frame){&program->source, call_of(UPDATE, 2)}).held, 1);
    return program->questions;
}

static void only_code_with_the_same_build_id_is_known_in_a_later_window(UNUSED void **state)
{
    struct lock_calls *analysis = lock_calls_new(NULL, 0);
    struct program program;
    assert_int_equal(questions_in_a_new_window(analysis, &program, "01"), 3);
    assert_int_equal(questions_in_a_new_window(analysis, &program, "01"), 0);
    assert_int_equal(questions_in_a_new_window(analysis, &program, "02"), 3);
    assert_int_equal(questions_in_a_new_window(analysis, &program, ""), 3);
    assert_int_equal(questions_in_a_new_window(analysis, &program, ""), 3);
    lock_calls_free(analysis);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrappers_are_followed_with_one_question_for_each_level),
        cmocka_unit_test(prepared_frames_share_their_questions),
        cmocka_unit_test(only_code_with_the_same_build_id_is_known_in_a_later_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
