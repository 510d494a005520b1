#include "runtime/jit/map_file.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"
#include "support/test.h"

static void rewrite(const struct map_file *file, const char *text)
{
    assert_int_equal(pwrite(file->fd, text, strlen(text), 0), strlen(text));
}

static void assert_named(struct map_file *file, uint64_t address, const char *expected)
{
    char text[MAP_SYMBOL_MAX_BYTES + 1];
    struct code_line line;
    const struct jit_code *code = code_index_find(&file->index, address, file->read_ns);
    struct jit_code function;
    if (code && file->by_runs)
        code = map_file_narrow(file, code, address, &function) ? &function : NULL;
    assert_string_equal(code && map_file_symbol(file, code, text, &line) ? line.function : "", expected);
}

static void a_rewritten_map_gives_no_wrong_name(void **state UNUSED)
{
    atomic_size_t bytes = 0;
    struct map_file file = {.fd = memfd_create("map", MFD_CLOEXEC)};
    code_index_init(&file.index, &bytes, MIB);
    rewrite(&file, "1000 10 first\n");
    map_file_read(&file, 1);
    assert_named(&file, 0x1000, "first");

    rewrite(&file, "2000 10 other\n1000 10 again\n");
    assert_named(&file, 0x1000, "");
    map_file_read(&file, 2);
    assert_named(&file, 0x1000, "again");
    assert_named(&file, 0x2000, "other");
    code_index_clear(&file.index);
    close(file.fd);
}

static void list_module(const struct map_file *file, uint64_t start, unsigned module, unsigned function_count)
{
    FILE *stream = fdopen(dup(file->fd), "a");
    fprintf(stream, "%#lx 100 $module%u::codeHeader\n", start, module);
    for (uint64_t i = 1; i <= function_count; i++)
        fprintf(stream, "%#lx 100 $module%u:function%lu/1\n", start + 0x100 * i, module, i);
    fclose(stream);
}

static void a_large_erlang_service_fits_and_only_a_replaced_module_loses_its_names(void **state UNUSED)
{
    const uint64_t base = 0x7f0000000000, module_bytes = 0x10000;
    atomic_size_t bytes = 0;
    struct map_file file = {.fd = memfd_create("map", MFD_CLOEXEC), .by_runs = true};
    code_index_init(&file.index, &bytes, 256 * KIB);
    code_index_widen_pages(&file.index);
    for (unsigned module = 0; module < 600; module++)
        list_module(&file, base + module * module_bytes, module, 255);
    map_file_read(&file, 1);
    assert_false(file.overflowed);
    assert_named(&file, base + 599 * module_bytes + 0xff80, "$module599:function255/1");

    list_module(&file, base + module_bytes, 600, 1);
    map_file_read(&file, 2);
    assert_named(&file, base + module_bytes - 1, "$module0:function255/1");
    assert_named(&file, base + module_bytes + 0x100, "$module600:function1/1");
    assert_named(&file, base + module_bytes + 0x200, "");
    assert_named(&file, base + 2 * module_bytes, "$module2::codeHeader");
    code_index_clear(&file.index);
    close(file.fd);
}

static void a_hole_is_skipped_and_not_read(void **state UNUSED)
{
    static const char line[] = "\n1000 10 beyond\n";
    atomic_size_t bytes = 0;
    struct map_file file = {.fd = memfd_create("map", MFD_CLOEXEC)};
    code_index_init(&file.index, &bytes, MIB);
    assert_int_equal(pwrite(file.fd, line, strlen(line), (off_t)1 << 40), strlen(line));
    map_file_read(&file, 1);
    assert_named(&file, 0x1000, "beyond");
    code_index_clear(&file.index);
    close(file.fd);
}

static void a_map_that_keeps_starting_over_is_read_at_a_bounded_rate(void **state UNUSED)
{
    static char junk[4 * MIB];
    atomic_size_t bytes = 0;
    struct map_file file = {.fd = memfd_create("map", MFD_CLOEXEC)};
    code_index_init(&file.index, &bytes, MIB);
    memset(junk, 'x', sizeof(junk));
    assert_int_equal(write(file.fd, junk, sizeof(junk)), sizeof(junk));
    size_t read_bytes = 0;
    for (size_t round = 1; round <= 200; round++) {
        assert_int_equal(ftruncate(file.fd, (off_t)(sizeof(junk) - round)), 0);
        map_file_read(&file, 1);
        read_bytes += file.offset;
    }
    assert_true(file.too_long);
    assert_in_range(read_bytes, 512 * MIB, 520 * MIB);
    map_file_read(&file, 2 * NS_PER_S);
    assert_int_equal(file.offset, sizeof(junk) - 200);
    close(file.fd);
}

static size_t read_all(struct map_file *files, size_t count, uint64_t now_ns)
{
    size_t read_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = files[i].offset;
        map_file_read(&files[i], now_ns);
        read_bytes += files[i].offset - offset;
    }
    return read_bytes;
}

static void many_readers_of_a_long_map_share_one_bound_and_starve_nobody(void **state UNUSED)
{
    enum {
        GREEDY = 200,
        SECONDS = 10
    };
    static char junk[16 * MIB];
    static struct map_file files[GREEDY + 1];
    struct read_allowance allowance = {.file_count = ARRAY_LENGTH(files)};
    atomic_size_t bytes = 0;
    int long_fd = memfd_create("long", MFD_CLOEXEC);
    memset(junk, 'x', sizeof(junk));
    assert_int_equal(write(long_fd, junk, sizeof(junk)), sizeof(junk));
    for (size_t i = 0; i < ARRAY_LENGTH(files); i++) {
        files[i] = (struct map_file){.fd = long_fd, .allowance = &allowance};
        code_index_init(&files[i].index, &bytes, MIB);
    }
    struct map_file *modest = &files[GREEDY];
    modest->fd = memfd_create("map", MFD_CLOEXEC);
    assert_int_equal(write(modest->fd, junk, 128 * KIB), 128 * KIB);
    assert_true(dprintf(modest->fd, "\n1000 10 last\n") > 0);

    assert_in_range(read_all(files, ARRAY_LENGTH(files), NS_PER_S), 256 * MIB, 264 * MIB);
    assert_true(modest->too_long);
    size_t read_bytes = 0;
    for (uint64_t second = 1; second <= SECONDS; second++)
        read_bytes += read_all(files, ARRAY_LENGTH(files), (1 + second) * NS_PER_S);
    assert_in_range(read_bytes, 11 * MIB * SECONDS, 13 * MIB * SECONDS);
    assert_named(modest, 0x1000, "last");
    code_index_clear(&modest->index);
    close(modest->fd);
    close(long_fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rewritten_map_gives_no_wrong_name),
        cmocka_unit_test(a_large_erlang_service_fits_and_only_a_replaced_module_loses_its_names),
        cmocka_unit_test(a_hole_is_skipped_and_not_read),
        cmocka_unit_test(a_map_that_keeps_starting_over_is_read_at_a_bounded_rate),
        cmocka_unit_test(many_readers_of_a_long_map_share_one_bound_and_starve_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
