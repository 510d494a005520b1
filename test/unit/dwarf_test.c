#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "support/symbols.h"

#define ADDRESS_COUNT 600

/* Both sides are written as "NAME FILE:LINE;" for each frame. The outermost name is left out, since it comes from the
 * symbol table, and so is the folder, which tools join in different ways. */
static void write_frame(FILE *text, const char *name, bool outermost, const char *file, unsigned long line)
{
    fprintf(text, "%s %s:%lu;", outermost ? "" : name, line ? text_base_name(file) : "", line);
}

static void write_lines(void *context, size_t index, const struct code_line *lines, size_t count)
{
    char **stacks = context;
    size_t size;
    FILE *text = open_memstream(&stacks[index], &size);
    for (size_t i = 0; i < count; i++)
        write_frame(text, lines[i].system_name, i + 1 == count, lines[i].file, lines[i].line);
    fclose(text);
}

static char *read_llvm_stack(FILE *output)
{
    char *stack;
    size_t size;
    FILE *text = open_memstream(&stack, &size);
    char name[16384];
    char place[4096];
    for (bool outermost = false;
         !outermost && fgets(name, sizeof(name), output) && fgets(place, sizeof(place), output);) {
        int next = fgetc(output);
        outermost = next == '\n' || next == EOF;
        if (!outermost)
            ungetc(next, output);
        name[strcspn(name, "\n")] = '\0';
        char *colon = strchrnul(place, ':');
        *colon = '\0';
        write_frame(text, name, outermost, place, strtoul(colon + 1, NULL, 10));
    }
    fclose(text);
    return stack;
}

static uint64_t *text_addresses(const char *path, size_t *count)
{
    struct elf_file *file = open_elf(path);
    struct elf_range text;
    assert_true(elf_file_section(file, ".text", &text));
    elf_file_release(file);
    return spread_addresses(text, count);
}

/* `reference` is the same program in a form that llvm-symbolizer can read. */
static void compare_with_llvm(const char *root, const char *path, const char *reference)
{
    size_t count = ADDRESS_COUNT;
    uint64_t *addresses = text_addresses(reference, &count);
    FILE *list = tmpfile();
    for (size_t i = 0; i < count; i++)
        fprintf(list, "0x%" PRIx64 "\n", addresses[i]);
    fflush(list);
    FILE *output =
        tool_output("DEBUGINFOD_URLS= llvm-symbolizer --no-demangle --obj=%s </dev/fd/%d", reference, fileno(list));

    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, NULL);
    struct code_source *source = test_source(&test, root, path);
    char *stacks[ADDRESS_COUNT] = {0};
    /* The upper half goes first, so that the other must go back in every section. */
    source->ops->describe(source, addresses + count / 2, count - count / 2, write_lines, stacks + count / 2);
    source->ops->describe(source, addresses, count / 2, write_lines, stacks);
    for (size_t i = 0; i < count; i++) {
        char *expected = read_llvm_stack(output);
        if (!stacks[i] || strcmp(stacks[i], expected) != 0)
            fail_msg("%s at 0x%" PRIx64 ": %s\nbut llvm-symbolizer gives %s", path, addresses[i], stacks[i], expected);
        free(expected);
        free(stacks[i]);
    }
    assert_true(name_all(source, addresses, count) > 10);
    assert_int_equal(test.counters.symbols_shed, 0);
    code_source_release(source);
    test_symbolizer_stop(&test);
    fclose(output);
    fclose(list);
    free(addresses);
}

static void frames_are_those_of_llvm_symbolizer(UNUSED void **state)
{
    static const char *const names[] = {"bfd-pie", "gcc-dwarf4", "gcc-dwarf64", "clang-dwarf4", "clang-dwarf5",
                                        "cxx",     "cxx-lto",    "cxx-clang",   "rust"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        if (has_fixture(names[i]))
            compare_with_llvm(NULL, fixture(names[i]).text, fixture(names[i]).text);
}

static void zlib_sections_give_the_same_frames(UNUSED void **state)
{
    compare_with_llvm(NULL, fixture("rust-zlib").text, fixture("rust").text);
}

static void zstd_sections_give_the_same_frames(UNUSED void **state)
{
    compare_with_llvm(NULL, fixture("cxx-zstd").text, fixture("cxx").text);
}

static void a_dwz_supplement_gives_the_same_frames(UNUSED void **state)
{
    struct test_path program = fixture("cxx-dwz");
    char *root = test_folder_new();
    tool_run("cd %s && mkdir -p usr/lib/debug/.dwz && cp %s program && cp %s usr/lib/debug/.dwz", root, program.text,
             fixture("shared.dwz").text);
    compare_with_llvm(root, "/program", fixture("cxx").text);
    test_folder_remove(root);
}

static void with_little_memory_lines_are_shed_and_names_stay(UNUSED void **state)
{
    struct test_path path = fixture("cxx");
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * KIB, NULL);
    struct code_source *source = test_source(&test, NULL, path.text);
    struct elf_range function = nm_symbol(path.text, "main");
    for (uint64_t offset = 0; offset < function.size; offset += 16)
        assert_named(source, function.address + offset, "main");
    assert_true(test.counters.symbols_shed > 0);
    assert_int_equal(test.messages, 1);
    code_source_release(source);
    test_symbolizer_stop(&test);
}

static void damage_each_section(struct test_symbolizer *test, const char *name, unsigned rounds)
{
    static const char *const sections[] = {".debug_info",   ".debug_abbrev",   ".debug_line", ".debug_aranges",
                                           ".debug_ranges", ".debug_rnglists", ".debug_addr", ".debug_str_offsets"};
    struct test_path path = fixture(name);
    struct elf_file *whole = open_elf(path.text);
    size_t count = 100;
    uint64_t *addresses = text_addresses(path.text, &count);
    uint64_t main_address = nm_symbol(path.text, "main").address;
    for (unsigned seed = 0; seed < rounds; seed++) {
        struct elf_range section;
        if (!elf_file_section(whole, sections[seed % ARRAY_LENGTH(sections)], &section))
            continue;
        size_t size;
        uint8_t *bytes = read_whole_file(path.text, &size);
        damage(bytes, section, seed, 1 + (int)(seed % 7));
        struct elf_file *file = elf_file_from_memory(bytes, size, NULL);
        struct code_source *source = symbolizer_native_source(test->symbolizer, file, path_of("/%u", seed).text, -1);
        name_all(source, addresses, count);
        assert_named(source, main_address, "main");
        code_source_release(source);
        elf_file_release(file);
        free(bytes);
    }
    free(addresses);
    elf_file_release(whole);
}

static void damaged_dwarf_costs_lines_but_not_names(UNUSED void **state)
{
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, NULL);
    damage_each_section(&test, "bfd-pie", 600);
    damage_each_section(&test, "gcc-dwarf4", 600);
    damage_each_section(&test, "clang-dwarf5", 600);
    damage_each_section(&test, "zlib", 200);
    test_symbolizer_stop(&test);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_are_those_of_llvm_symbolizer),
        cmocka_unit_test(zlib_sections_give_the_same_frames),
        cmocka_unit_test(zstd_sections_give_the_same_frames),
        cmocka_unit_test(a_dwz_supplement_gives_the_same_frames),
        cmocka_unit_test(with_little_memory_lines_are_shed_and_names_stay),
        cmocka_unit_test(damaged_dwarf_costs_lines_but_not_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
