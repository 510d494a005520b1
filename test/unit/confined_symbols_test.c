/* Symbols and lists of generated code, read by a real child. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/text.h"
#include "elf/parser.h"
#include "elf/parser/child.h"
#include "runtime/jit/map_file.h"
#include "support/symbols.h"
#include "symbol/call_sites.h"

#define CHILD_BYTES (256 * MIB)
#define ADDRESS_COUNT 300

/* In the child: a function's name says how to go wrong. */
static int misbehave(const struct parser_request *request, int code, struct parser_buffer *reply)
{
    if (code)
        return code;
    const uint8_t *bytes = reply->bytes.items;
    if (strcmp(request->name, "symbols") == 0 && memmem(bytes, reply->bytes.count, "crashes_parser", 14))
        __builtin_trap();
    uint8_t *spoilt =
        strcmp(request->name, "symbols") == 0 ? memmem(bytes, reply->bytes.count, "spoils_reply", 12) : NULL;
    if (spoilt)
        *spoilt = '\x1b';
    return 0;
}

static void start_child(void)
{
    struct error error;
    if (parser_child_start(CHILD_BYTES, &error))
        fail_msg("%s", error.text);
}

static int start(void **state)
{
    struct test_symbolizer *test = *state = malloc(sizeof(*test));
    test_symbolizer_start(test, 64 * MIB, NULL);
    start_child();
    parser_child_report_to(test->log, &test->counters);
    return 0;
}

static int stop(void **state)
{
    parser_child_report_to(NULL, NULL);
    test_symbolizer_stop(*state);
    parser_child_stop();
    free(*state);
    return 0;
}

static void kill_child(void)
{
    pid_t pid = parser_child_pid();
    assert_true(pid > 0);
    assert_int_equal(kill(pid, SIGKILL), 0);
    while (kill(pid, 0) == 0)
        usleep(100);
}

static void add_to_digest(void *digest, size_t index, const struct code_line *lines, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *text = text_format("%zu %zu %s %s %s %u %u", index, i, lines[i].function, lines[i].system_name ?: "",
                                 lines[i].file ?: "", lines[i].line, lines[i].start_line);
        *(uint64_t *)digest += XXH3_64bits(text, strlen(text));
        free(text);
    }
}

static uint64_t digest_of(struct code_source *source)
{
    size_t count = ADDRESS_COUNT;
    uint64_t *addresses = spread_addresses((struct elf_range){source->start, 0, source->limit - source->start}, &count);
    uint64_t digest = 0;
    source->ops->describe(source, addresses, count, add_to_digest, &digest);
    free(addresses);
    return digest;
}

static uint64_t digest_of_fixture(const char *name)
{
    struct test_symbolizer test;
    test_symbolizer_start(&test, 16 * MIB, NULL);
    struct code_source *source = test_source(&test, NULL, fixture(name).text);
    uint64_t digest = digest_of(source);
    assert_null(source->symbols_gap);
    code_source_release(source);
    test_symbolizer_stop(&test);
    return digest;
}

/* Other tests compare what is read without a child with binutils and LLVM. */
static void confinement_changes_no_answer(void **state UNUSED)
{
    static const char *const names[] = {"bfd-pie", "stripped", "linked",   "mini",
                                        "zlib",    "cxx",      "cxx-zstd", "rust-zlib"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        if (!has_fixture(names[i]))
            continue;
        uint64_t unconfined = digest_of_fixture(names[i]);
        start_child();
        uint64_t confined = digest_of_fixture(names[i]);
        parser_child_stop();
        assert_int_equal(confined, unconfined);
    }
}

/* A request would find the child dead, and count that. */
static void known_addresses_cost_no_request_and_new_ones_outlive_the_child_and_the_file(void **state)
{
    struct test_symbolizer *test = *state;
    char *root = test_folder_new();
    tool_run("cp %s %s %s", fixture("linked").text, fixture("linked.debug").text, root);
    struct code_source *source = test_source(test, root, "/linked");
    test_folder_remove(root);
    struct test_path twin = fixture("no-build-id");
    uint64_t entry = nm_symbol(twin.text, "main").address, lock = nm_symbol(twin.text, "global_lock").address;
    size_t call_counts[2];
    for (int round = 0; round < 2; round++) {
        char name[64];
        struct call_site calls[64];
        assert_named(source, entry, "main");
        assert_true(source->ops->name_variable(source, lock, name, sizeof(name)));
        assert_string_equal(name, "global_lock");
        call_counts[round] = source->ops->list_calls(source, entry, calls, ARRAY_LENGTH(calls));
        if (!round)
            kill_child();
    }
    assert_true(call_counts[0] > 0 && call_counts[1] == call_counts[0]);
    assert_int_equal(test->counters.parser_deaths, 0);

    assert_named(source, nm_symbol(twin.text, "hidden_loop").address, "hidden_loop");
    assert_int_equal(test->counters.parser_deaths, 1);
    assert_null(source->symbols_gap);
    code_source_release(source);
}

static void the_calls_of_many_functions_take_one_request_and_equal_those_of_each(void **state)
{
    struct test_symbolizer *test = *state;
    struct test_path path = fixture("bfd-pie");
    struct code_source *source = test_source(test, NULL, path.text);
    struct elf_file *file = elf_file_open(open(path.text, O_RDONLY | O_CLOEXEC), NULL);
    size_t count = CODE_MAX_PREFETCHED;
    uint64_t *addresses = spread_addresses((struct elf_range){source->start, 0, source->limit - source->start}, &count);
    struct call_site calls[4], expected[ARRAY_LENGTH(calls)];
    source->ops->prefetch_calls(source, addresses, count, ARRAY_LENGTH(calls));
    kill_child();
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += source->ops->list_calls(source, addresses[i], calls, ARRAY_LENGTH(calls));
    assert_true(total > 0);
    assert_int_equal(test->counters.parser_deaths, 0);
    for (size_t i = 0; i < count; i++) {
        size_t listed = source->ops->list_calls(source, addresses[i], calls, ARRAY_LENGTH(calls));
        assert_int_equal(listed, call_sites_list(file, addresses[i], expected, ARRAY_LENGTH(expected)));
        for (size_t j = 0; j < listed; j++)
            assert_true(calls[j].address == expected[j].address && calls[j].target == expected[j].target &&
                        calls[j].is_last == expected[j].is_last);
    }
    free(addresses);
    elf_file_release(file);
    code_source_release(source);
}

static void only_the_file_that_the_parser_fails_on_loses_its_symbols(void **state)
{
    struct test_symbolizer *test = *state;
    char *root = test_folder_new();
    struct test_path intact = fixture("bfd-pie");
    uint64_t loop = nm_symbol(intact.text, "hidden_loop").address;
    struct code_source *other = test_source(test, NULL, intact.text);
    static const char *const names[] = {"crashes_parser", "spoils_reply"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        assert_named(other, loop + 2 * i, "hidden_loop");
        tool_run("objcopy --redefine-sym hidden_loop=%s %s %s/bad%zu", names[i], intact.text, root, i);
        struct code_source *bad = test_source(test, root, path_of("/bad%zu", i).text);
        for (uint64_t address = loop; address < loop + 3; address++)
            assert_named(bad, address, path_of("bad%zu+0x%" PRIx64, i, address).text);
        assert_ptr_equal(bad->symbols_gap, &parser_gave_up_gap);
        assert_int_equal(test->counters.files_given_up, i + 1);
        assert_named(other, loop + 2 * i + 1, "hidden_loop");
        code_source_release(bad);
    }
    assert_int_equal(test->counters.parser_deaths, 1);
    assert_int_equal(test->counters.parser_bad_replies, 1);
    assert_null(other->symbols_gap);
    code_source_release(other);
    test_folder_remove(root);
}

static void an_overwritten_debug_file_leaves_the_exports(void **state)
{
    char *root = test_folder_new();
    tool_run("cd %s && cp %s program.debug && objcopy --add-gnu-debuglink=program.debug %s program", root,
             fixture("stripped.debug").text, fixture("stripped").text);
    struct code_source *source = test_source(*state, root, "/program");
    uint64_t loop = nm_symbol(fixture("bfd-pie").text, "hidden_loop").address;
    assert_named(source, loop, "hidden_loop");
    tool_run("echo >>%s/program.debug", root);
    assert_named(source, nm_symbol(fixture("bfd-pie").text, "main").address, "main");
    assert_named(source, loop + 1, path_of("program+0x%" PRIx64, loop).text);
    assert_non_null(strstr(source->symbols_gap->reason, "debug file was overwritten"));
    code_source_release(source);
    test_folder_remove(root);
}

enum {
    LONG_SYMBOL_COUNT = 400,
    LONG_SYMBOL_DIGITS = 7000
};

static void expect_own_number(void *visits, size_t index, const struct code_line *lines, size_t count UNUSED)
{
    assert_non_null(lines[0].system_name);
    assert_int_equal(strlen(lines[0].system_name), 1 + LONG_SYMBOL_DIGITS);
    assert_int_equal(strtoul(lines[0].system_name + 1, NULL, 10), index);
    ++*(size_t *)visits;
}

static void more_symbols_than_one_reply_holds_all_arrive(void **state)
{
    struct test_symbolizer *test = *state;
    char *root = test_folder_new();
    FILE *assembly = fopen(path_of("%s/long.s", root).text, "we");
    assert_non_null(assembly);
    fputs(".text\nstart:\n", assembly);
    for (int i = 0; i < LONG_SYMBOL_COUNT; i++)
        fprintf(assembly, ".type f%1$0*2$d,%%function\n.size f%1$0*2$d,4\nf%1$0*2$d:\n.long 0\n", i,
                LONG_SYMBOL_DIGITS);
    fclose(assembly);
    tool_run("cd %s && gcc -shared -nostdlib long.s -o long", root);
    struct code_source *source = test_source(test, root, "/long");
    uint64_t addresses[LONG_SYMBOL_COUNT] = {nm_symbol(path_of("%s/long", root).text, "start").address};
    for (size_t i = 1; i < LONG_SYMBOL_COUNT; i++)
        addresses[i] = addresses[i - 1] + 4;
    size_t visits = 0;
    source->ops->describe(source, addresses, LONG_SYMBOL_COUNT, expect_own_number, &visits);
    assert_int_equal(visits, LONG_SYMBOL_COUNT);
    assert_int_equal(test->counters.symbols_shed, 0);
    code_source_release(source);
    test_folder_remove(root);
}

static struct test_path generated_code_at(struct map_file *file, uint64_t address)
{
    char text[MAP_SYMBOL_MAX_BYTES + 1];
    struct code_line line;
    const struct jit_code *code = code_index_find(&file->index, address, file->read_ns);
    return code && map_file_symbol(file, code, text, &line)
               ? path_of("%s|%s|%u", line.function, line.file ?: "", line.line)
               : path_of("none");
}

static void a_perf_map_is_read_on_by_the_next_child(void **state)
{
    struct test_symbolizer *test = *state;
    atomic_size_t bytes = 0;
    struct map_file file = {.fd = memfd_create("map", MFD_CLOEXEC)};
    code_index_init(&file.index, &bytes, MIB);
    dprintf(file.fd, "1000 10 JS:*get size /my app/a.js:12:3\n2000 10 JS:~ node:f");
    map_file_read(&file, 1);
    kill_child();
    map_file_read(&file, 2);
    assert_int_equal(test->counters.parser_deaths, 0); /* the unfinished line was not sent again */
    dprintf(file.fd, "s:7:1\n3000 10 Builtin:Add\n");
    map_file_read(&file, 3);
    assert_int_equal(test->counters.parser_deaths, 1);
    static const char *const expected[] = {"get size|/my app/a.js|12", "(anonymous)|node:fs|7", "Builtin:Add||0"};
    for (size_t i = 0; i < ARRAY_LENGTH(expected); i++) {
        struct test_path found = generated_code_at(&file, 0x1000 * (i + 1));
        assert_string_equal(found.text, expected[i]);
    }
    code_index_clear(&file.index);
    close(file.fd);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], PARSER_CHILD_ARGUMENT) == 0) {
        parser_intercept(misbehave);
        parser_child_main(argv[2]);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(confinement_changes_no_answer),
        TEST(known_addresses_cost_no_request_and_new_ones_outlive_the_child_and_the_file),
        TEST(the_calls_of_many_functions_take_one_request_and_equal_those_of_each),
        TEST(only_the_file_that_the_parser_fails_on_loses_its_symbols),
        TEST(an_overwritten_debug_file_leaves_the_exports),
        TEST(more_symbols_than_one_reply_holds_all_arrive),
        TEST(a_perf_map_is_read_on_by_the_next_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
