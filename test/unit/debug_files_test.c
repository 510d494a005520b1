#include <string.h>

#include "base/text.h"
#include "support/symbols.h"

/* Runs `setup` in a new root, where $F is the fixtures' folder, and names hidden_loop in its /bin/program. */
static struct naming name_in_root(const char *setup, const char *unstripped)
{
    char *root = test_folder_new();
    tool_run(
        "cd %s && F=$(dirname %s) && ID=$(readelf -n $F/stripped | sed -n 's/.*Build ID: \\(..\\)/\\1\\//p') &&"
        " BY_ID=usr/lib/debug/.build-id/$ID.debug && mkdir -p bin/.debug usr/lib/debug/bin $(dirname $BY_ID) && %s",
        root, fixture("stripped").text, setup);
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, NULL);
    struct code_source *source = test_source(&test, root, "/bin/program");
    /* The target's root may be gone before its names are wanted. */
    test_folder_remove(root);
    struct naming naming = name_address(source, nm_symbol(fixture(unstripped).text, "hidden_loop").address);
    code_source_release(source);
    test_symbolizer_stop(&test);
    return naming;
}

static void assert_found(const char *setup, const char *unstripped)
{
    struct naming naming = name_in_root(setup, unstripped);
    assert_string_equal(naming.function, "hidden_loop");
    assert_true(naming.file[0] == '/' && text_ends_with(naming.file, "/fixtures/symbols/program.c"));
}

static void assert_not_found(const char *setup, const char *unstripped)
{
    struct naming naming = name_in_root(setup, unstripped);
    assert_true(text_starts_with(naming.function, "program+0x"));
}

static void a_debug_file_is_found_by_build_id(UNUSED void **state)
{
    assert_found("cp $F/stripped bin/program && cp $F/stripped.debug $BY_ID", "bfd-pie");
}

static void a_debug_file_is_found_by_its_link(UNUSED void **state)
{
    assert_found("cp $F/linked bin/program && cp $F/linked.debug bin", "no-build-id");
    assert_found("cp $F/linked bin/program && cp $F/linked.debug bin/.debug", "no-build-id");
    assert_found("cp $F/linked bin/program && cp $F/linked.debug usr/lib/debug/bin", "no-build-id");
}

static void a_debug_file_of_another_build_is_ignored(UNUSED void **state)
{
    assert_not_found("cp $F/stripped bin/program && cp $F/gcc-dwarf4 $BY_ID", "bfd-pie");
    assert_not_found("cp $F/linked bin/program && cp $F/linked.debug bin && echo >>bin/linked.debug", "no-build-id");
}

static void a_fifo_or_a_link_out_of_the_root_is_ignored(UNUSED void **state)
{
    assert_not_found("cp $F/stripped bin/program && mkfifo $BY_ID", "bfd-pie");
    assert_not_found("cp $F/stripped bin/program && ln -s $F/stripped.debug $BY_ID", "bfd-pie");
}

static void a_debug_file_in_our_own_root_serves_too(UNUSED void **state)
{
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, NULL);
    struct code_source *source = test_source(&test, NULL, fixture("linked").text);
    assert_named(source, nm_symbol(fixture("no-build-id").text, "hidden_loop").address, "hidden_loop");
    code_source_release(source);
    test_symbolizer_stop(&test);
}

static void embedded_symbols_are_unpacked_if_they_fit(UNUSED void **state)
{
    struct naming naming = name_in_root("cp $F/mini bin/program", "bfd-pie");
    assert_string_equal(naming.function, "hidden_loop");
    assert_not_found("head -c 200 $F/mini.symbols.xz >cut && objcopy --add-section .gnu_debugdata=cut $F/stripped"
                     " bin/program",
                     "bfd-pie");

    char *folder = test_folder_new();
    tool_run("cd %s && head -c 8M /dev/zero | xz -0 >huge && objcopy --add-section .gnu_debugdata=huge %s program",
             folder, fixture("stripped").text);
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, NULL);
    struct code_source *source = test_source(&test, folder, "/program");
    assert_named(source, nm_symbol(fixture("bfd-pie").text, "main").address, "main");
    assert_int_equal(test.counters.symbols_shed, 1);
    assert_non_null(strstr(test.last_message, "--max-memory"));
    code_source_release(source);
    test_symbolizer_stop(&test);
    test_folder_remove(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_debug_file_is_found_by_build_id),
        cmocka_unit_test(a_debug_file_is_found_by_its_link),
        cmocka_unit_test(a_debug_file_of_another_build_is_ignored),
        cmocka_unit_test(a_fifo_or_a_link_out_of_the_root_is_ignored),
        cmocka_unit_test(a_debug_file_in_our_own_root_serves_too),
        cmocka_unit_test(embedded_symbols_are_unpacked_if_they_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
