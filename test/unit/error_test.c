#include "base/error.h"

#include <string.h>

#include "support/test.h"

static void an_error_reads_from_context_to_cause(void **state)
{
    (void)state;
    struct error error;
    assert_int_equal(error_set_errno(&error, ESRCH, "cannot attach to PID %d", 4121), -1);
    assert_int_equal(error_prefix(&error, "--%s", "pid"), -1);
    assert_string_equal(error.text, "--pid: cannot attach to PID 4121: no such process");
    assert_int_equal(error.code, ESRCH);

    assert_int_equal(error_set(&error, "another"), -1);
    assert_string_equal(error.text, "another");
    assert_int_equal(error.code, 0);
}

static void a_long_message_is_cut(void **state)
{
    (void)state;
    struct error error;
    error_set_errno(&error, EIO, "%2000s", "x");
    error_prefix(&error, "%300s", "y");
    assert_int_equal(strlen(error.text), sizeof(error.text) - 1);
}

static void a_caller_need_not_want_the_words(void **state)
{
    (void)state;
    assert_int_equal(error_set(NULL, "x"), -1);
    assert_int_equal(error_prefix(NULL, "x"), -1);
    assert_int_equal(error_no_memory(NULL), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_reads_from_context_to_cause),
        cmocka_unit_test(a_long_message_is_cut),
        cmocka_unit_test(a_caller_need_not_want_the_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
