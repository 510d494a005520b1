#include <string.h>

#include "base/macros.h"
#include "runtime/v8/deopt_points.h"
#include "runtime/v8/waits.h"
#include "support/test.h"

struct build {
    int32_t major;
    int32_t minor;
    int32_t tagged_size;
};

static int32_t find_constant(const void *context, const char *symbol)
{
    const struct build *build = context;
    const struct {
        const char *part;
        int32_t value;
    } constants[] = {
        {"major", build->major},  {"minor", build->minor},         {"TaggedSize", build->tagged_size},
        {"off_fp_function", -16}, {"off_fp_bytecode_offset", -40}, {"first_vars", 3},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(constants); i++) {
        if (strstr(symbol, constants[i].part))
            return constants[i].value;
    }
    return 32;
}

static void only_known_versions_with_whole_pointers_are_read(void **state UNUSED)
{
    struct v8_layout layout;
    assert_true(v8_layout_make(find_constant, &(struct build){12, 4, 8}, &layout));
    assert_false(v8_layout_make(find_constant, &(struct build){12, 4, 4}, &layout));
    assert_false(v8_layout_make(find_constant, &(struct build){9, 4, 8}, &layout));
    assert_false(v8_layout_make(find_constant, &(struct build){15, 0, 8}, &layout));
}

/* A caller's name ends in ! if it has an atomic exchange. */
static enum v8_wait guess_wait(int16_t value, const char *nearest, const char *next)
{
    struct v8_wait_guess guess = v8_wait_guess_by_value(&(struct v8_frame){.detail = (uint16_t)value + 1U});
    const char *callers[] = {nearest, next, "lock!"};
    for (size_t i = 0; i < ARRAY_LENGTH(callers) && guess.callers_left; i++)
        v8_wait_guess_by_caller(&guess, callers[i], strchr(callers[i], '!'));
    return guess.wait;
}

static void a_lock_is_known_by_its_exchange_and_value_whatever_its_name(void **state UNUSED)
{
    assert_int_equal(guess_wait(1, "a!", "b"), V8_WAIT_LOCK);
    assert_int_equal(guess_wait(2, "a", "b!"), V8_WAIT_LOCK);
    assert_int_equal(guess_wait(1, "a", "b"), V8_WAIT_MAYBE_LOCK);
    assert_int_equal(guess_wait(7, "takeJob!", "b"), V8_WAIT_PLAIN);
}

static void a_holder_that_sleeps_does_not_wait_for_a_lock(void **state UNUSED)
{
    assert_int_equal(guess_wait(0, "sleep", "withLock!"), V8_WAIT_SLEEP);
    assert_int_equal(guess_wait(0, "save", "withLock!"), V8_WAIT_MAYBE_LOCK);
    assert_int_equal(guess_wait(1, "park", "withLock"), V8_WAIT_LOCK);
}

static void a_lock_is_known_by_a_whole_word_of_its_name(void **state UNUSED)
{
    static const char *const locks[] = {"lock", "Mutex.enter", "withLock", "take_lock", "#acquire", "RWLock.read"};
    static const char *const others[] = {"unlock", "block", "waitForClock", "lockstep", "(anonymous lock.js:3)", ""};
    for (size_t i = 0; i < ARRAY_LENGTH(locks); i++)
        assert_int_equal(guess_wait(0, locks[i], ""), V8_WAIT_LOCK);
    for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
        assert_int_equal(guess_wait(0, others[i], ""), V8_WAIT_PLAIN);
    assert_int_equal(guess_wait(0, "sleepSync", ""), V8_WAIT_SLEEP);
}

/* Each point could lead to the same megabyte of values, and have its frame only after them. */
static void endless_translations_are_given_up_until_the_next_refill(void **state UNUSED)
{
    static uint8_t bytes[64 * KIB] = {14, 0, 2, 2};
    static const uint8_t frame[] = {1, 6, 0, 0, 1};
    memset(bytes + 4, 12, sizeof(bytes) - 4);
    memcpy(bytes + sizeof(bytes) - sizeof(frame), frame, sizeof(frame));
    struct v8_bytes translations = {bytes, sizeof(bytes)};
    struct v8_point_frame frames[V8_MAX_POINT_FRAMES];
    struct v8_reader reader = {0};
    assert_true(v8_reader_spend(&reader, 255 * MIB));
    size_t points = 0;
    while (points < 100 && v8_deopt_frames(&reader, translations, 0, frames) == 1)
        points++;
    assert_in_range(points, 1, 10);
    v8_reader_refill(&reader);
    assert_int_equal(v8_deopt_frames(&reader, translations, 0, frames), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_known_versions_with_whole_pointers_are_read),
        cmocka_unit_test(a_lock_is_known_by_a_whole_word_of_its_name),
        cmocka_unit_test(a_lock_is_known_by_its_exchange_and_value_whatever_its_name),
        cmocka_unit_test(a_holder_that_sleeps_does_not_wait_for_a_lock),
        cmocka_unit_test(endless_translations_are_given_up_until_the_next_refill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
