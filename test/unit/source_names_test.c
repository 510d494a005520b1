/* The names of .NET's metadata and of Erlang's perf map, as their languages write them. */
#include "base/macros.h"
#include "runtime/dotnet/source_name.h"
#include "runtime/jit/erlang_symbol.h"
#include "support/test.h"

static void names_that_the_csharp_compiler_made_become_those_of_the_source(void **state UNUSED)
{
    static const char *const cases[][4] = {
        {"Till`1", "Drawer", ".ctor", "Shop.Till.Drawer..ctor"},
        {"Till", "<Checkout>d__3", "MoveNext", "Shop.Till.Checkout"},
        {"Till", "<Items>d__3`1", "Reset", "Shop.Till.Items.Reset"},
        {"Till", "<>c__DisplayClass0_0", "<Sum>b__0", "Shop.Till.Sum.<lambda>"},
        {"Till", "<>c", "<Sum>g__Size|0_0", "Shop.Till.Sum.Size"},
        {"Program", "<>c", "<<Main>$>b__0_1", "Shop.Program.Main.<lambda>"},
        {"Program", "<<<Main>$>b__0_0>d", "MoveNext", "Shop.Program.Main.<lambda>"},
        {"Till", "<IList<T>-Find>d__1", "MoveNext", "Shop.Till.IList<T>-Find"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char text[64];
        struct source_name name = {.text = text, .text_bytes = sizeof(text)};
        source_name_begin(&name, "Shop");
        source_name_add_type(&name, cases[i][0]);
        source_name_add_type(&name, cases[i][1]);
        source_name_add_method(&name, cases[i][2]);
        assert_string_equal(text, cases[i][3]);
    }
}

static void erlang_and_elixir_names_lose_what_the_map_adds(void **state UNUSED)
{
    char cases[][2][48] = {
        {"$shop:total/1-CodeInfoPrologue", "shop:total/1"}, {"$'Elixir.Shop.Till':total/1", "Shop.Till.total/1"},
        {"$'Elixir.Enum':'member?'/2", "Enum.member?/2"},   {"$'Elixir.Enum'::codeFooter", "'Elixir.Enum'::codeFooter"},
        {"$global::process_main", ERLANG_SCHEDULER_LOOP},   {"$jquery", "$jquery"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        erlang_symbol_rewrite(cases[i][0]);
        assert_string_equal(cases[i][0], cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_that_the_csharp_compiler_made_become_those_of_the_source),
        cmocka_unit_test(erlang_and_elixir_names_lose_what_the_map_adds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
