#include <string.h>

#include "base/text.h"
#include "support/symbols.h"
#include "symbol/readable_name.h"

static void cxx_names_are_those_of_cxxfilt(UNUSED void **state)
{
    const char *list = "nm -DP --defined-only %s | sed -n 's/^\\(_Z[^@ ]*\\).*/\\1/p' | %s";
    FILE *mangled = tool_output(list, loaded_library("libstdc++.so.6").text, "cat");
    FILE *expected = tool_output(list, loaded_library("libstdc++.so.6").text, "c++filt --no-params --no-verbose");
    size_t count = 0;
    struct words words;
    for (char line[8192]; read_words(mangled, &words) == 1 && fgets(line, sizeof(line), expected); count++) {
        char name[READABLE_NAME_BYTES];
        readable_name(words.at[0], name);
        line[strcspn(line, "\n")] = '\0';
        assert_string_equal(name, line);
    }
    assert_true(count > 1000);
    fclose(mangled);
    fclose(expected);
}

static void hashes_and_copy_suffixes_are_dropped(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"_ZN3std2rt10lang_start28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.123",
         "std::rt::lang_start::{{closure}}"},
        {"_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"},
        {"_ZN5Table4growEm.cold", "Table::grow"},
        {"lookup.isra.0.cold", "lookup"},
        {"lookup.part.12", "lookup"},
        {"lookup.constprop.0", "lookup"},
        {"main.part", "main.part"},
        {"main.colder", "main.colder"},
        {"_Znot_mangled", "_Znot_mangled"},
        {"", ""},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char name[READABLE_NAME_BYTES];
        readable_name(cases[i][0], name);
        assert_string_equal(name, cases[i][1]);
    }
}

static void a_name_that_expands_without_limit_is_cut(UNUSED void **state)
{
    /* Each argument is a pair of the one before, so the last has 2^34 parts. */
    char mangled[1024] = "_Z1fI1PIiiE";
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *digit; digit++)
        snprintf(mangled + strlen(mangled), 16, "S0_IS%c_S%c_E", *digit, *digit);
    snprintf(mangled + strlen(mangled), 16, "Evv");
    char name[READABLE_NAME_BYTES];
    readable_name(mangled, name);
    assert_true(text_starts_with(name, "f<P<int, int>, P<P<int, int>, "));
    assert_true(text_ends_with(name, "..."));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cxx_names_are_those_of_cxxfilt),
        cmocka_unit_test(hashes_and_copy_suffixes_are_dropped),
        cmocka_unit_test(a_name_that_expands_without_limit_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
