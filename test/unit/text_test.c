#include "base/text.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/macros.h"
#include "support/test.h"

#define BAD "\xef\xbf\xbd"

static void invalid_bytes_and_controls_are_replaced(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"plain (text)", "plain (text)"},
        {"\xc3\xa9\xe2\x82\xac\xf0\x9f\x8e\xbb", "\xc3\xa9\xe2\x82\xac\xf0\x9f\x8e\xbb"},
        {"x\ny\x1bz\x7f", "x" BAD "y" BAD "z" BAD},
        {"\xc2\x9b", BAD BAD},                                    /* a C1 control */
        {"\xc0\xaf", BAD BAD},                                    /* an overlong slash */
        {"\xed\xa0\x80", BAD BAD BAD},                            /* a surrogate */
        {"\xf4\x90\x80\x80", BAD BAD BAD BAD},                    /* past U+10FFFF */
        {"a\342\200\256b", "a" BAD BAD BAD "b"},                  // NOLINT(misc-misleading-bidirectional): U+202E
        {"\xe2\x80\xa8", BAD BAD BAD},                            /* a line separator */
        {"\xe2\x9d\xa4\xef\xb8\x8f", "\xe2\x9d\xa4\xef\xb8\x8f"}, /* an emoji with its variation selector */
        {"cut\xe2\x82", "cut" BAD BAD},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char *copy = text_clean_copy(cases[i][0], SIZE_MAX);
        assert_string_equal(copy, cases[i][1]);
        assert_int_equal(text_is_clean(cases[i][0], strlen(cases[i][0])), strcmp(cases[i][0], copy) == 0);
        free(copy);
    }
}

static void a_short_buffer_is_cut_between_characters(void **state)
{
    (void)state;
    char output[6];
    assert_int_equal(text_clean(output, sizeof(output), "\xe2\x82\xac\xe2\x82\xac", 6), 3);
    assert_string_equal(output, "\xe2\x82\xac");
    assert_int_equal(text_clean(output, 1, "x", 1), 0);
    assert_string_equal(output, "");
}

static void input_without_a_terminator_is_not_overread(void **state)
{
    (void)state;
    const char input[3] = {'x', '\xf0', '\x9f'};
    char output[16];
    text_clean(output, sizeof(output), input, sizeof(input));
    assert_string_equal(output, "x" BAD BAD);
}

static void libc_decodes_whatever_random_bytes_become(void **state)
{
    (void)state;
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char input[12];
        char output[3 * sizeof(input) + 1];
        wchar_t decoded[sizeof(output)];
        for (size_t i = 0; i < sizeof(input); i++)
            input[i] = (char)(rand_r(&seed) % 255 + 1);
        size_t length = text_clean(output, sizeof(output), input, sizeof(input));
        assert_true(length >= sizeof(input));
        assert_true(mbstowcs(decoded, output, ARRAY_LENGTH(decoded)) != (size_t)-1);
        assert_true(text_is_clean(output, length));
    }
}

static void prefixes_suffixes_and_base_names_are_found(void **state)
{
    (void)state;
    assert_true(text_starts_with("libc.so", "libc"));
    assert_false(text_starts_with("lib", "libc"));
    assert_true(text_ends_with("libc.so", ".so"));
    assert_false(text_ends_with("so", ".so"));
    assert_string_equal(text_base_name("/usr/lib/libc.so"), "libc.so");
    assert_string_equal(text_base_name("libc.so"), "libc.so");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(invalid_bytes_and_controls_are_replaced),
        cmocka_unit_test(a_short_buffer_is_cut_between_characters),
        cmocka_unit_test(input_without_a_terminator_is_not_overread),
        cmocka_unit_test(libc_decodes_whatever_random_bytes_become),
        cmocka_unit_test(prefixes_suffixes_and_base_names_are_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
