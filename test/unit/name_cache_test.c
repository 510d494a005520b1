#include <stdio.h>
#include <string.h>

#include "base/budget.h"
#include "base/clock.h"
#include "runtime/name_cache.h"
#include "support/test.h"

static const uint32_t lines[] = {7, 9, 12};
static const struct name_key total = {1, 0};

static uint32_t find_line(const struct cached_name *name UNUSED, struct line_table table, const void *index)
{
    assert_int_equal(table.size, sizeof(lines));
    return ((const uint32_t *)table.bytes)[*(const size_t *)index];
}

static void put_other(struct name_cache *cache, unsigned id)
{
    struct cached_name name = {0};
    snprintf(name.function, sizeof(name.function), "generated_%u", id);
    name_cache_put(cache, (struct name_key){2, id}, &name);
}

static void a_name_in_use_keeps_its_lines_while_others_come_and_go(void **state UNUSED)
{
    struct name_cache *cache = name_cache_new(16 * KIB);
    struct cached_name name = {.function = "Cart#total", .file = "/cart.rb", .first_line = 6, .number = 5};
    name_cache_put_lines(cache, total, &name, (struct line_table){lines, sizeof(lines)});
    for (unsigned id = 0; id < 2000; id++) {
        size_t index = id % ARRAY_LENGTH(lines);
        put_other(cache, id);
        name = (struct cached_name){0};
        assert_true(name_cache_find_line(cache, total, find_line, &index, &name));
        assert_string_equal(name.function, "Cart#total");
        assert_string_equal(name.file, "/cart.rb");
        assert_int_equal(name.first_line, 6);
        assert_int_equal(name.number, 5);
        assert_int_equal(name.line, lines[index]);
    }
    assert_false(name_cache_find(cache, (struct name_key){2, 0}, &name));
    name_cache_free(cache);
}

/* A thousand copies of the table alone would be four times the cache. */
static void a_function_that_many_programs_have_is_kept_once(void **state UNUSED)
{
    static const uint32_t table[256];
    struct name_cache *cache = name_cache_new(256 * KIB);
    struct cached_name name = {.function = "Cart#total"};
    for (name.number = 0; name.number < 1000; name.number++)
        name_cache_put_lines(cache, (struct name_key){name.number, 0}, &name,
                             (struct line_table){table, sizeof(table)});
    for (uint32_t program = 0; program < 1000; program++) {
        assert_true(name_cache_find(cache, (struct name_key){program, 0}, &name));
        assert_int_equal(name.number, program);
    }
    name_cache_free(cache);
}

static void a_cache_with_room_forgets_only_what_has_long_gone_unused(void **state UNUSED)
{
    struct name_cache *cache = name_cache_new(MIB);
    uint64_t now_ns = clock_monotonic_ns();
    struct cached_name name;
    for (unsigned id = 0; id < 3; id++)
        put_other(cache, id);
    name_cache_age(cache, now_ns + CACHE_AGE_NS);
    name_cache_age(cache, now_ns + 2 * CACHE_AGE_NS - 1);
    assert_true(name_cache_find(cache, (struct name_key){2, 0}, &name));
    name_cache_age(cache, now_ns + 2 * CACHE_AGE_NS);
    assert_true(name_cache_find(cache, (struct name_key){2, 0}, &name));
    assert_false(name_cache_find(cache, (struct name_key){2, 1}, &name));
    name_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_in_use_keeps_its_lines_while_others_come_and_go),
        cmocka_unit_test(a_function_that_many_programs_have_is_kept_once),
        cmocka_unit_test(a_cache_with_room_forgets_only_what_has_long_gone_unused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
