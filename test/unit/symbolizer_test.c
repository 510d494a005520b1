#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "support/symbols.h"

static const char *const programs[] = {"bfd-pie",    "bfd-fixed", "lld-pie",     "lld-fixed",  "mold-pie",
                                       "mold-fixed", "static",    "musl-static", "no-build-id"};

static int start(void **state)
{
    *state = malloc(sizeof(struct test_symbolizer));
    test_symbolizer_start(*state, 16 * MIB, NULL);
    return 0;
}

static int stop(void **state)
{
    test_symbolizer_stop(*state);
    free(*state);
    return 0;
}

static struct code_source *source_in_memory(struct test_symbolizer *test, const void *bytes, size_t size,
                                            const char *path)
{
    struct elf_file *file = elf_file_from_memory(bytes, size, NULL);
    struct code_source *source = file ? symbolizer_native_source(test->symbolizer, file, path, -1) : NULL;
    elf_file_release(file);
    return source;
}

static void every_linker_gives_the_same_names(void **state)
{
    for (size_t i = 0; i < ARRAY_LENGTH(programs); i++) {
        if (!has_fixture(programs[i]))
            continue;
        struct test_path path = fixture(programs[i]);
        struct code_source *source = test_source(*state, NULL, path.text);
        struct elf_range loop = nm_symbol(path.text, "hidden_loop");
        assert_true(source->start <= loop.address && loop.address < source->limit);
        assert_named(source, loop.address, "hidden_loop");
        assert_named(source, loop.address + loop.size - 1, "hidden_loop");
        assert_named(source, nm_symbol(path.text, "__private_name").address, "public_name");
        assert_named(source, nm_symbol(path.text, "sizeless").address + 4, "sizeless");
        char name[64];
        uint64_t lock = nm_symbol(path.text, "global_lock").address;
        assert_true(source->ops->name_variable(source, lock + 8, name, sizeof(name)));
        assert_string_equal(name, "global_lock");
        assert_false(source->ops->name_variable(source, loop.address, name, sizeof(name)));
        code_source_release(source);
    }
}

static void code_without_a_symbol_never_takes_a_neighbours_name(void **state)
{
    struct code_source *source = test_source(*state, NULL, fixture("stripped").text);
    struct elf_range loop = nm_symbol(fixture("bfd-pie").text, "hidden_loop");
    struct test_path expected = path_of("stripped+0x%" PRIx64, loop.address);
    for (uint64_t offset = 0; offset < loop.size; offset++)
        assert_named(source, loop.address + offset, expected.text);
    assert_named(source, nm_symbol(fixture("bfd-pie").text, "exported_neighbour").address, "exported_neighbour");
    struct code_source *twin = test_source(*state, NULL, fixture("bfd-pie").text);
    assert_named(twin, loop.address, "hidden_loop");
    code_source_release(twin);
    code_source_release(source);
}

static void a_file_without_section_headers_keeps_its_exports(void **state)
{
    static const char *const names[] = {"bfd-pie", "bfd-fixed"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        struct test_path path = fixture(names[i]);
        size_t size;
        Elf64_Ehdr *header = read_whole_file(path.text, &size);
        header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
        struct code_source *source = source_in_memory(*state, header, size, "/bare");
        static const char *const exports[] = {"main", "_start", "exported_neighbour", "public_name"};
        for (size_t j = 0; j < ARRAY_LENGTH(exports); j++)
            assert_named(source, nm_symbol(path.text, exports[j]).address + 1, exports[j]);
        uint64_t loop = nm_symbol(path.text, "hidden_loop").address;
        assert_named(source, loop + 4, path_of("bare+0x%" PRIx64, loop).text);
        code_source_release(source);
        free(header);
    }
}

/* `lister` prints each entry's address and name. */
static void compare_plt(struct test_symbolizer *test, const char *name, const char *lister, uint64_t last_offset)
{
    if (!has_fixture(name))
        return;
    struct code_source *source = test_source(test, NULL, fixture(name).text);
    FILE *output = tool_output(lister, fixture(name).text);
    size_t count = 0;
    for (struct words words; read_words(output, &words) == 2; count++) {
        assert_named(source, from_hex(words.at[0]), words.at[1]);
        assert_named(source, from_hex(words.at[0]) + last_offset, words.at[1]);
    }
    assert_true(count >= 2);
    fclose(output);
    code_source_release(source);
}

static void plt_entries_are_named_for_their_targets(void **state)
{
#define PLT_LABELS " -d %s | sed -n 's/^\\([0-9a-f]*\\) <\\([a-z_]*@plt\\)>:/\\1 \\2/p'"
    compare_plt(*state, "bfd-pie", "objdump" PLT_LABELS, 7);
    compare_plt(*state, "bfd-fixed", "objdump" PLT_LABELS, 15);
    compare_plt(*state, "bfd-ibt", "objdump" PLT_LABELS, 15);
    compare_plt(*state, "lld-pie", "objdump" PLT_LABELS, 15);
    compare_plt(*state, "mold-pie", "nm %s | sed -n 's/ . \\(.*\\)\\$plt$/ \\1@plt/p'", 15);
    compare_plt(*state, "arm64.so", "llvm-objdump" PLT_LABELS, 12);
    compare_plt(*state, "arm64-protected.so", "llvm-objdump" PLT_LABELS, 16);
}

static void plt_entries_of_indirect_functions_are_named(void **state)
{
    struct test_path path = fixture("bfd-pie");
    struct code_source *source = test_source(*state, NULL, path.text);
    FILE *output = tool_output("objdump -d %s | sed -n 's/^\\([0-9a-f]*\\) <.ABS.*@plt>:/\\1/p'", path.text);
    struct words words;
    assert_int_equal(read_words(output, &words), 1);
    assert_named(source, from_hex(words.at[0]), "chosen@plt");
    fclose(output);
    code_source_release(source);
}

static void the_c_library_has_its_public_names(void **state)
{
    struct code_source *source = test_source(*state, NULL, loaded_library("libc.so.6").text);
    void *library = dlopen("libc.so.6", RTLD_LAZY);
    static const char *const names[] = {"pthread_mutex_lock", "pthread_cond_wait", "malloc", "free", "read", "open"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        Dl_info found;
        assert_true(dladdr(dlsym(library, names[i]), &found));
        assert_named(source, (uintptr_t)found.dli_saddr - (uintptr_t)found.dli_fbase + 4, names[i]);
    }
    code_source_release(source);
}

static void the_vdso_is_named_from_memory(void **state)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    void *library = dlopen("linux-vdso.so.1", RTLD_LAZY);
    if (!image || !library) {
        print_message("skipping: this process has no vDSO\n");
        skip();
        return;
    }
    const char *name = image->e_machine == EM_X86_64 ? "__vdso_clock_gettime" : "__kernel_clock_gettime";
    struct code_source *source =
        source_in_memory(*state, image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr), "[vdso]");
    assert_named(source,
                 (uintptr_t)dlvsym(library, name, image->e_machine == EM_X86_64 ? "LINUX_2.6" : "LINUX_2.6.39") -
                     (uintptr_t)image,
                 name);
    code_source_release(source);
}

static void a_rewritten_file_loses_its_names_and_a_replaced_one_does_not(void **state)
{
    struct test_symbolizer *test = *state;
    char *folder = test_folder_new();
    tool_run("cp %1$s %2$s/program && mkdir %2$s/other && cp %1$s %2$s/other/program", fixture("bfd-pie").text, folder);
    struct code_source *rewritten = test_source(test, folder, "/program");
    struct code_source *replaced = test_source(test, folder, "/other/program");
    tool_run("cat %1$s >%2$s/program && rm %2$s/other/program && cp %1$s %2$s/other/program", fixture("static").text,
             folder);
    uint64_t loop = nm_symbol(fixture("bfd-pie").text, "hidden_loop").address;
    assert_named(rewritten, loop, path_of("program+0x%" PRIx64, loop).text);
    assert_named(rewritten, loop + 1, path_of("program+0x%" PRIx64, loop + 1).text);
    assert_int_equal(test->counters.files_malformed, 1);
    assert_int_equal(test->messages, 1);
    assert_named(replaced, loop, "hidden_loop");
    code_source_release(rewritten);
    code_source_release(replaced);
    test_folder_remove(folder);
}

static void damaged_and_cut_files_still_name_every_address(void **state)
{
    size_t size;
    uint8_t *whole = read_whole_file(fixture("bfd-pie").text, &size);
    uint8_t *bytes = malloc(size);
    int opened = 0;
    for (unsigned seed = 0; bytes && seed < 1500; seed++) {
        memcpy(bytes, whole, size);
        struct elf_range parts[] = {{0, 0, size}, {0, 0, 2048}, {0, size - 4096, 4096}};
        damage(bytes, parts[seed % 3], seed, 12);
        struct code_source *source =
            source_in_memory(*state, bytes, seed % 5 ? size : size * seed / 1500, path_of("/%u", seed).text);
        if (!source)
            continue;
        opened++;
        size_t count = 64;
        uint64_t *addresses =
            spread_addresses((struct elf_range){source->start, 0, MIN(source->limit - source->start, 4096)}, &count);
        name_all(source, addresses, count);
        free(addresses);
        code_source_release(source);
    }
    assert_true(opened > 750);
    free(bytes);
    free(whole);
}

struct worker {
    struct symbolizer *symbolizer;
    struct elf_file *file;
    struct elf_range function;
    int wrong;
};

static void *make_and_drop_sources(void *argument)
{
    struct worker *worker = argument;
    struct code_source *sources[100] = {0};
    for (size_t i = 0; i < 3 * ARRAY_LENGTH(sources); i++) {
        struct code_source **source = &sources[i % ARRAY_LENGTH(sources)];
        code_source_release(*source);
        *source = symbolizer_native_source(worker->symbolizer, worker->file, path_of("/%zu", i).text, -1);
        struct naming naming = name_address(*source, worker->function.address + i % worker->function.size);
        worker->wrong += strcmp(naming.function, "hidden_loop") != 0;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(sources); i++)
        code_source_release(sources[i]);
    return NULL;
}

static void sources_come_and_go_on_several_threads(void **state)
{
    struct test_symbolizer *test = *state;
    struct worker first = {test->symbolizer, open_elf(fixture("bfd-pie").text),
                           nm_symbol(fixture("bfd-pie").text, "hidden_loop"), 0};
    struct worker second = first;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, make_and_drop_sources, &second), 0);
    make_and_drop_sources(&first);
    pthread_join(thread, NULL);
    assert_int_equal(first.wrong + second.wrong, 0);
    elf_file_release(first.file);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_linker_gives_the_same_names),
        TEST(code_without_a_symbol_never_takes_a_neighbours_name),
        TEST(a_file_without_section_headers_keeps_its_exports),
        TEST(plt_entries_are_named_for_their_targets),
        TEST(plt_entries_of_indirect_functions_are_named),
        TEST(the_c_library_has_its_public_names),
        TEST(the_vdso_is_named_from_memory),
        TEST(a_rewritten_file_loses_its_names_and_a_replaced_one_does_not),
        TEST(damaged_and_cut_files_still_name_every_address),
        TEST(sources_come_and_go_on_several_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
