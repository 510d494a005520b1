#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/symbols.h"
#include "symbol/kernel_source.h"

#define IMAGE 0xffffffff81000000
#define MODULES 0xffffffffc0000000
#define FUNCTION_COUNT 2000

/* As in the kernel's own list, modules and BPF programs come last and out of order. */
static struct test_path write_kallsyms(const char *folder, uint64_t mask)
{
    struct test_path path = path_of("%s/kallsyms", folder);
    FILE *file = fopen(path.text, "w");
    assert_non_null(file);
    fprintf(file, "0000000000000000 A fixed_percpu_data\n%016" PRIx64 " T _stext\n", IMAGE & mask);
    for (uint64_t i = 1; i <= FUNCTION_COUNT; i++) {
        uint64_t address = IMAGE + i * 256;
        fprintf(file, "%016" PRIx64 " t __pfx_function%" PRIu64 "\n", (address - 16) & mask, i);
        fprintf(file, "%016" PRIx64 " t function%" PRIu64 ".isra.0\n", address & mask, i);
        fprintf(file, "%016" PRIx64 " W __alias%" PRIu64 "\n", address & mask, i);
    }
    fprintf(file, "%016" PRIx64 " T _etext\n", (IMAGE + 0x80000) & mask);
    fprintf(file, "%016" PRIx64 " D some_data\n", (IMAGE + 0x80100) & mask);
    fprintf(file, "%016" PRIx64 " t ext4_late\t[ext4]\n", (MODULES + 0x200) & mask);
    fprintf(file, "%016" PRIx64 " t ext4_early\t[ext4]\n", (MODULES + 0x100) & mask);
    fprintf(file, "%016" PRIx64 " t bpf_prog_0123456789abcdef_hook\t[bpf]\n", MODULES & mask);
    fclose(file);
    return path;
}

static void check_names(size_t max_bytes)
{
    char *folder = test_folder_new();
    struct test_path path = write_kallsyms(folder, UINT64_MAX);
    struct code_source *source = kernel_source_new(path.text, max_bytes, NULL);
    struct naming naming = name_address(source, IMAGE + 7 * 256 + 100);
    assert_string_equal(naming.function, "function7");
    assert_string_equal(naming.system_name, "function7.isra.0");
    assert_named(source, IMAGE + FUNCTION_COUNT * 256, "function2000");
    assert_named(source, IMAGE + 0x80110, "[kernel]");
    assert_named(source, IMAGE - 1, "[kernel]");
    naming = name_address(source, MODULES + 0x1ff);
    assert_string_equal(naming.function, "ext4_early");
    assert_string_equal(naming.file, "[ext4]");
    assert_named(source, MODULES + 0x200, "ext4_late");
    assert_named(source, MODULES + 0x10, "bpf_prog_0123456789abcdef_hook");
    assert_named(source, MODULES + 0x1000000, "[kernel]");
    code_source_release(source);
    test_folder_remove(folder);
}

static void the_image_modules_and_bpf_programs_are_named(UNUSED void **state)
{
    check_names(4 * MIB);
}

static void a_table_that_does_not_fit_gives_the_same_names(UNUSED void **state)
{
    check_names(16 * KIB);
}

static void hidden_addresses_give_one_message(UNUSED void **state)
{
    char *folder = test_folder_new();
    struct test_path path = write_kallsyms(folder, 0);
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, NULL);
    struct code_source *source = kernel_source_new(path.text, 4 * MIB, test.log);
    assert_named(source, IMAGE + 256, "[kernel]");
    assert_named(source, MODULES, "[kernel]");
    assert_int_equal(test.messages, 1);
    assert_non_null(strstr(test.last_message, "kptr_restrict"));
    code_source_release(source);
    test_symbolizer_stop(&test);
    test_folder_remove(folder);
}

static void the_running_kernel_is_named(UNUSED void **state)
{
    FILE *output = tool_output("grep -m1 ' T vfs_read$' /proc/kallsyms || echo 0");
    struct words words;
    read_words(output, &words);
    fclose(output);
    if (!from_hex(words.at[0])) {
        print_message("skipping: the kernel hides its addresses from this user\n");
        skip();
    }
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, NULL);
    assert_named(symbolizer_kernel_source(test.symbolizer), from_hex(words.at[0]) + 8, "vfs_read");
    test_symbolizer_stop(&test);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_image_modules_and_bpf_programs_are_named),
        cmocka_unit_test(a_table_that_does_not_fit_gives_the_same_names),
        cmocka_unit_test(hidden_addresses_give_one_message),
        cmocka_unit_test(the_running_kernel_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
