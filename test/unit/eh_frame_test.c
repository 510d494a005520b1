#include <stdlib.h>

#include "base/array.h"
#include "elf/cursor.h"
#include "elf/eh_frame.h"
#include "support/symbols.h"

struct visited {
    ARRAY_OF(struct eh_function) functions;
    size_t signal_frames;
    unsigned checksum; /* reads each program, for the sanitizers to check */
};

static void keep_function(void *context, const struct eh_function *function)
{
    struct visited *visited = context;
    if (visited->functions.count)
        assert_true(function->start >= visited->functions.items[visited->functions.count - 1].start);
    assert_true(array_push(&visited->functions, *function));
    visited->signal_frames += function->signal_frame;
    for (size_t i = 0; i < function->initial_bytes; i++)
        visited->checksum += function->initial_program[i];
    for (size_t i = 0; i < function->program_bytes; i++)
        visited->checksum += function->program[i];
}

/* Gives the memory that the index holds. */
static size_t compare_with_readelf(struct test_path path)
{
    struct elf_file *file = open_elf(path.text);
    struct eh_frame *frame = eh_frame_open(file);
    assert_non_null(frame);
    struct visited all = {0};
    assert_int_equal(eh_frame_visit(frame, 0, UINT64_MAX, keep_function, &all), 0);
    FILE *output =
        tool_output("readelf -wN -wf %s | sed -n 's/.* FDE .*pc=\\(.*\\)\\.\\./\\1 /p' | LC_ALL=C sort", path.text);
    size_t count = 0;
    for (struct words words; read_words(output, &words) == 2 && count < all.functions.count;) {
        uint64_t start = from_hex(words.at[0]);
        uint64_t limit = from_hex(words.at[1]);
        if (start == limit)
            continue;
        assert_int_equal(all.functions.items[count].start, start);
        assert_int_equal(all.functions.items[count++].limit, limit);
        struct visited one = {0};
        assert_int_equal(eh_frame_visit(frame, limit - 1, limit, keep_function, &one), 0);
        assert_true(one.functions.count == 1 && one.functions.items[0].start == start);
        array_clear(&one.functions);
    }
    assert_true(feof(output) && count > 3);
    assert_int_equal(all.functions.count, count);
    size_t bytes = eh_frame_bytes(frame);
    fclose(output);
    array_clear(&all.functions);
    eh_frame_free(frame);
    elf_file_release(file);
    return bytes;
}

static void functions_are_those_that_readelf_lists(UNUSED void **state)
{
    compare_with_readelf(fixture("cxx"));
    compare_with_readelf(loaded_library("libc.so.6"));
}

static void a_program_without_the_header_is_scanned(UNUSED void **state)
{
    compare_with_readelf(fixture("static"));
}

static void a_large_index_stays_in_the_file(UNUSED void **state)
{
    assert_true(compare_with_readelf(loaded_library("libstdc++.so.6")) < 1024);
}

static void damaged_records_are_reported_and_never_overrun(UNUSED void **state)
{
    struct elf_file *whole = open_elf(fixture("stripped").text);
    struct elf_range sections[2];
    assert_true(elf_file_section(whole, ".eh_frame", &sections[0]));
    assert_true(elf_file_section(whole, ".eh_frame_hdr", &sections[1]));
    int reported = 0;
    for (unsigned seed = 0; seed < 1000; seed++) {
        size_t size;
        uint8_t *bytes = read_whole_file(fixture("stripped").text, &size);
        damage(bytes, sections[seed % 2], seed, 3);
        struct elf_file *file = elf_file_from_memory(bytes, size, NULL);
        struct eh_frame *frame = eh_frame_open(file);
        struct visited visited = {0};
        reported += !frame || eh_frame_visit(frame, 0, UINT64_MAX, keep_function, &visited) != 0;
        array_clear(&visited.functions);
        eh_frame_free(frame);
        elf_file_release(file);
        free(bytes);
    }
    assert_true(reported > 100);
    elf_file_release(whole);
}

/* The examples are the DWARF standard's. */
static void the_cursor_decodes_and_stops_at_the_end(UNUSED void **state)
{
    static const uint8_t bytes[] = {0xb9, 0x64, 0xff, 0x7e, 0x34, 0x12, 0x80};
    struct cursor cursor = cursor_over(bytes, sizeof(bytes));
    assert_int_equal(cursor_uleb(&cursor), 12857);
    assert_int_equal(cursor_sleb(&cursor), -129);
    assert_int_equal(cursor_u16(&cursor), 0x1234);
    assert_false(cursor.failed);
    assert_int_equal(cursor_uleb(&cursor), 0);
    assert_true(cursor.failed);
    assert_int_equal(cursor_left(&cursor), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_are_those_that_readelf_lists),
        cmocka_unit_test(a_program_without_the_header_is_scanned),
        cmocka_unit_test(a_large_index_stays_in_the_file),
        cmocka_unit_test(damaged_records_are_reported_and_never_overrun),
        cmocka_unit_test(the_cursor_decodes_and_stops_at_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
