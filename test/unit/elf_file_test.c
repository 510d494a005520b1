#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "elf/safe_open.h"
#include "support/symbols.h"

static void load_bias_is_the_loaders_for_every_linker(UNUSED void **state)
{
    static const char *const names[] = {"bfd-pie",  "bfd-fixed",  "lld-pie", "lld-fixed",
                                        "mold-pie", "mold-fixed", "static",  "musl-static"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (!has_fixture(names[i]))
            continue;
        FILE *output = tool_output("%s", fixture(names[i]).text);
        struct words words;
        assert_int_equal(read_words(output, &words), 4);
        struct elf_file *file = elf_file_open(open(fixture(names[i]).text, O_RDONLY), NULL);
        uint64_t start = from_hex(words.at[1]);
        uint64_t bias;
        assert_true(elf_file_load_bias(file, start, from_hex(words.at[2]) - start, from_hex(words.at[3]), &bias));
        assert_int_equal(bias, from_hex(words.at[0]));
        assert_false(elf_file_load_bias(file, start, 4096, 1ULL << 40, &bias));
        elf_file_release(file);
        fclose(output);
    }
}

static void build_id_is_what_readelf_shows(UNUSED void **state)
{
    FILE *output = tool_output("readelf -n %s | sed -n 's/.*Build ID: //p'", fixture("bfd-pie").text);
    struct words words;
    assert_int_equal(read_words(output, &words), 1);
    struct elf_file *with = open_elf(fixture("bfd-pie").text);
    struct elf_file *without = open_elf(fixture("no-build-id").text);
    assert_string_equal(elf_file_build_id(with), words.at[0]);
    assert_string_equal(elf_file_build_id(without), "");
    elf_file_release(with);
    elf_file_release(without);
    fclose(output);
}

static bool same_identity(struct test_path a, struct test_path b)
{
    struct elf_file *files[] = {open_elf(a.text), open_elf(b.text)};
    struct elf_identity identities[] = {elf_file_identity(files[0]), elf_file_identity(files[1])};
    bool is_same = elf_file_is_same(files[0], files[1]);
    assert_int_equal(is_same, identities[0].low == identities[1].low && identities[0].high == identities[1].high);
    elf_file_release(files[0]);
    elf_file_release(files[1]);
    return is_same;
}

static void only_one_inode_is_the_same_file(UNUSED void **state)
{
    char *folder = test_folder_new();
    tool_run("cd %s && cp %s first && ln first link && cp -p first copy", folder, fixture("bfd-pie").text);
    assert_true(same_identity(path_of("%s/first", folder), path_of("%s/link", folder)));
    assert_false(same_identity(path_of("%s/first", folder), path_of("%s/copy", folder)));
    test_folder_remove(folder);
}

static void reads_outlast_deletion_but_not_rewriting(UNUSED void **state)
{
    char *folder = test_folder_new();
    tool_run("cp %1$s %2$s/deleted && cp %1$s %2$s/cut", fixture("bfd-pie").text, folder);
    struct elf_file *deleted = open_elf(path_of("%s/deleted", folder).text);
    struct elf_file *cut = open_elf(path_of("%s/cut", folder).text);
    assert_int_equal(unlink(path_of("%s/deleted", folder).text), 0);
    assert_int_equal(truncate(path_of("%s/cut", folder).text, 100), 0);
    char bytes[4];
    assert_int_equal(elf_file_read(deleted, 0, bytes, sizeof(bytes)), 0);
    assert_true(elf_file_changed(cut));
    assert_int_equal(elf_file_read(cut, 0, bytes, sizeof(bytes)), -1);
    elf_file_release(deleted);
    elf_file_release(cut);
    test_folder_remove(folder);
}

static void symbols_are_found_by_name_through_either_hash_table(UNUSED void **state)
{
    static const char *const names[] = {"bfd-pie", "bfd-fixed"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        struct test_path path = fixture(names[i]);
        struct elf_file *file = open_elf(path.text);
        struct elf_range symbol;
        assert_true(elf_file_find_export(file, "global_lock", &symbol));
        assert_int_equal(symbol.address, nm_symbol(path.text, "global_lock").address);
        assert_int_equal(symbol.size, nm_symbol(path.text, "global_lock").size);
        assert_true(elf_file_covers(file, symbol.address));
        assert_false(elf_file_find_export(file, "hidden_loop", &symbol));
        assert_false(elf_file_find_export(file, "fopen", &symbol));
        assert_true(elf_file_find_symbol(file, "hidden_loop", &symbol));
        assert_int_equal(symbol.address, nm_symbol(path.text, "hidden_loop").address);
        assert_false(elf_file_find_symbol(file, "loop", &symbol));
        elf_file_release(file);
    }
}

static void an_export_is_its_default_version(UNUSED void **state)
{
    struct test_path path = loaded_library("libc.so.6");
    struct elf_file *file = open_elf(path.text);
    FILE *output = tool_output("nm -DP --defined-only %s | sed -n 's/@@[^ ]*//p'", path.text);
    size_t checked = 0;
    for (struct words words; read_words(output, &words) >= 3; checked++) {
        struct elf_range symbol;
        assert_true(elf_file_find_export(file, words.at[0], &symbol));
        assert_int_equal(symbol.address, from_hex(words.at[2]));
    }
    assert_true(checked > 1000);
    fclose(output);
    elf_file_release(file);
}

static void assert_refused(const void *bytes, size_t size, const char *reason)
{
    struct error error;
    assert_null(elf_file_from_memory(bytes, size, &error));
    assert_int_equal(error.code, ENOEXEC);
    assert_string_equal(error.text, reason);
}

static void a_foreign_or_cut_file_is_refused_with_the_reason(UNUSED void **state)
{
    size_t size;
    Elf64_Ehdr *header = read_whole_file(fixture("bfd-pie").text, &size);
    assert_refused(header, 0, "too short for an ELF file");
    assert_refused(header, 100, "the program headers are cut off");
    header->e_machine = EM_RISCV;
    assert_refused(header, size, "an ELF file for another machine");
    header->e_ident[EI_CLASS] = ELFCLASS32;
    assert_refused(header, size, "not a 64-bit little-endian ELF file");
    header->e_ident[0] = '#';
    assert_refused(header, size, "not an ELF file");
    free(header);
}

static void opening_stays_in_the_root_and_takes_only_regular_files(UNUSED void **state)
{
    char *folder = test_folder_new();
    tool_run("cd %s && mkdir root && echo outside >file && echo inside >root/file && mkfifo root/fifo &&"
             " ln -s /file root/absolute && ln -s ../file root/relative && ln -s $PWD/file root/escape",
             folder);
    int root_fd = open(path_of("%s/root", folder).text, O_PATH);
    static const char *const inside[] = {"/file", "/absolute", "relative", "/../file"};
    for (size_t i = 0; i < ARRAY_LENGTH(inside); i++) {
        char text[7] = "";
        int fd = safe_open_in_root(root_fd, inside[i], NULL);
        assert_int_equal(file_read_at(fd, text, 6, 0), 0);
        assert_string_equal(text, "inside");
        file_close(&fd);
    }
    struct error error;
    assert_int_equal(safe_open_in_root(root_fd, "/escape", &error), -1);
    assert_int_equal(error.code, ENOENT);
    assert_int_equal(safe_open_in_root(root_fd, "/fifo", &error), -1);
    assert_non_null(strstr(error.text, "not a regular file"));
    assert_int_equal(safe_open_proc_link((uint32_t)getpid(), path_of("fd/%d", root_fd).text, NULL), -1);
    int fd = safe_open_proc_link((uint32_t)getpid(), "exe", NULL);
    assert_true(fd >= 0);
    file_close(&fd);
    file_close(&root_fd);
    test_folder_remove(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(load_bias_is_the_loaders_for_every_linker),
        cmocka_unit_test(build_id_is_what_readelf_shows),
        cmocka_unit_test(only_one_inode_is_the_same_file),
        cmocka_unit_test(reads_outlast_deletion_but_not_rewriting),
        cmocka_unit_test(symbols_are_found_by_name_through_either_hash_table),
        cmocka_unit_test(an_export_is_its_default_version),
        cmocka_unit_test(a_foreign_or_cut_file_is_refused_with_the_reason),
        cmocka_unit_test(opening_stays_in_the_root_and_takes_only_regular_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
