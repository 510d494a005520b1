#include <stdio.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/clock.h"
#include "support/test.h"
#include "symbol/line_cache.h"

#define BATCH 500

static void find_numbers(void *found, const uint64_t *addresses, size_t count, code_visitor *visit, void *context)
{
    *(size_t *)found += count;
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof(name), "%llu", (unsigned long long)addresses[i]);
        struct code_line lines[] = {{name, NULL, "inner.c", 7, 5}, {"outer", "_outer", NULL, 0, 0}};
        visit(context, i, lines, ARRAY_LENGTH(lines));
    }
}

static void check_lines(void *addresses, size_t index, const struct code_line *lines, size_t count)
{
    assert_int_equal(count, 2);
    assert_int_equal(strtoull(lines[0].function, NULL, 10), ((uint64_t *)addresses)[index]);
    assert_string_equal(lines[0].file, "inner.c");
    assert_true(!lines[0].system_name && lines[0].line == 7 && lines[0].start_line == 5 && !lines[1].file);
    assert_string_equal(lines[1].system_name, "_outer");
}

/* Gives how many addresses the cache lacked. */
static size_t ask(struct line_cache *cache, uint64_t owner, uint64_t first, bool provisional)
{
    uint64_t addresses[BATCH];
    for (size_t i = 0; i < BATCH; i++)
        addresses[i] = first + i;
    size_t found = 0;
    line_cache_describe(cache, &(struct line_query){owner, find_numbers, &found, &provisional}, addresses, BATCH,
                        check_lines, addresses);
    return found;
}

static void answers_are_kept_by_owner_unless_provisional(UNUSED void **state)
{
    struct line_cache *cache = line_cache_new(1 * MIB);
    assert_int_equal(ask(cache, 1, 0, true), BATCH);
    assert_int_equal(ask(cache, 1, 0, false), BATCH);
    assert_int_equal(ask(cache, 1, 100, false), 100);
    assert_int_equal(ask(cache, 2, 0, false), BATCH);
    line_cache_free(cache);
}

static void what_is_in_use_stays_while_the_rest_is_evicted(UNUSED void **state)
{
    struct line_cache *cache = line_cache_new(1 * MIB);
    ask(cache, 1, 0, false);
    for (uint64_t round = 1; round < 200; round++) {
        ask(cache, 1, round * BATCH, false);
        assert_int_equal(ask(cache, 1, 0, false), 0);
        assert_true(line_cache_bytes(cache) <= 1 * MIB);
    }
    assert_int_equal(ask(cache, 1, BATCH, false), BATCH);
    line_cache_free(cache);
}

static void with_time_it_forgets_whole_owners_and_only_those_not_asked_about(UNUSED void **state)
{
    struct line_cache *cache = line_cache_new(16 * MIB);
    uint64_t now_ns = clock_monotonic_ns();
    for (uint64_t owner = 1; owner <= 10; owner++)
        ask(cache, owner, 0, false);
    line_cache_age(cache, now_ns + CACHE_AGE_NS);
    size_t full_bytes = line_cache_bytes(cache);
    ask(cache, 1, BATCH, false);
    line_cache_age(cache, now_ns + 2 * CACHE_AGE_NS - 1);
    assert_true(line_cache_bytes(cache) >= full_bytes);
    line_cache_age(cache, now_ns + 2 * CACHE_AGE_NS);
    assert_true(line_cache_bytes(cache) < full_bytes / 2);
    assert_int_equal(ask(cache, 1, 0, false), 0);
    assert_int_equal(ask(cache, 2, 0, false), BATCH);
    line_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_are_kept_by_owner_unless_provisional),
        cmocka_unit_test(what_is_in_use_stays_while_the_rest_is_evicted),
        cmocka_unit_test(with_time_it_forgets_whole_owners_and_only_those_not_asked_about),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
