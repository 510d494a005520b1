#include "process/address_space.h"

#include <string.h>

#include "process/nameless_source.h"
#include "support/test.h"

#define PAGES 64
#define STEPS 60

/* The truth is a table of what each page held at each time. */
static void an_address_is_read_against_what_was_mapped_at_the_time(void **state UNUSED)
{
    struct module *module = module_new(nameless_source_new("code"), NULL, 0);
    for (unsigned seed = 1; seed <= 50; seed++) {
        unsigned random = seed;
        uint64_t bias_at[STEPS + 1][PAGES] = {0};
        struct address_space space = {0};
        for (uint64_t time = 1; time <= STEPS; time++) {
            uint64_t start = (uint64_t)rand_r(&random) % PAGES, length = 1 + (uint64_t)rand_r(&random) % 9;
            struct mapping mapping = {
                .start = start, .limit = MIN(PAGES, start + length), .bias = time, .module = module};
            assert_true(address_space_map(&space, &mapping, time));
            memcpy(bias_at[time], bias_at[time - 1], sizeof(bias_at[time]));
            for (uint64_t page = mapping.start; page < mapping.limit; page++)
                bias_at[time][page] = time;
        }
        for (uint64_t time = 1; time <= STEPS; time++) {
            for (uint64_t page = 0; page < PAGES; page++) {
                if (bias_at[time][page])
                    assert_int_equal(address_space_find(&space, page, time)->bias, bias_at[time][page]);
            }
        }
        assert_true(address_space_unmap(&space, 0, PAGES, STEPS + 1));
        assert_null(address_space_find(&space, PAGES / 2, STEPS + 1));
        address_space_forget_retired(&space, STEPS + 2);
        assert_int_equal(module->references, 1);
        address_space_clear(&space);
    }
    module_release(module);
}

static void an_older_reading_changes_all_but_what_was_reported_since(void **state UNUSED)
{
    enum {
        BEFORE = 10,
        SINCE = 15,
        READ = 20
    };
    struct module *module = module_new(nameless_source_new("code"), NULL, 0);
    for (unsigned seed = 1; seed <= 200; seed++) {
        unsigned random = seed;
        uint64_t bias_at[PAGES] = {0};
        bool is_reported[PAGES] = {0};
        struct address_space space = {0};
        for (uint64_t time = 1; time <= READ; time++) {
            uint64_t start = (uint64_t)rand_r(&random) % PAGES, length = 1 + (uint64_t)rand_r(&random) % 20;
            struct mapping mapping = {.start = start,
                                      .limit = MIN(PAGES, start + length),
                                      .bias = time,
                                      .module = module,
                                      .is_fresh = time <= SINCE};
            assert_true(
                (mapping.is_fresh ? address_space_map : address_space_map_around_fresh)(&space, &mapping, time));
            if (time == BEFORE)
                address_space_age(&space);
            for (uint64_t page = mapping.start; page < mapping.limit; page++) {
                if (mapping.is_fresh || !is_reported[page])
                    bias_at[page] = time;
                is_reported[page] |= mapping.is_fresh && time > BEFORE;
            }
        }
        for (uint64_t page = 0; page < PAGES; page++) {
            const struct mapping *found = address_space_find(&space, page, READ);
            assert_int_equal(found ? found->bias : 0, bias_at[page]);
        }
        address_space_clear(&space);
    }
    module_release(module);
}

static void only_executable_mappings_are_taken_from_proc(void **state UNUSED)
{
    struct mapping_report report;
    char code[] = "7f10a000-7f10c000 r-xp 00026000 fe:01 1311   /usr/lib/a b) (deleted)\n";
    assert_true(proc_parse_mapping(code, &report));
    assert_int_equal(report.limit - report.start, 0x2000);
    assert_int_equal(report.offset, 0x26000);
    assert_int_equal(report.file.inode, 1311);
    assert_string_equal(report.path, "/usr/lib/a b) (deleted)");
    char data[] = "7f10c000-7f10d000 rw-p 00000000 00:00 0\n";
    assert_false(proc_parse_mapping(data, &report));
    char cut[] = "7f10c000-7f10d000 r-";
    assert_false(proc_parse_mapping(cut, &report));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_is_read_against_what_was_mapped_at_the_time),
        cmocka_unit_test(an_older_reading_changes_all_but_what_was_reported_since),
        cmocka_unit_test(only_executable_mappings_are_taken_from_proc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
