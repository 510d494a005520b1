#include "model/sample_set.h"

#include "base/macros.h"
#include "process/nameless_source.h"
#include "support/test.h"

#define DEPTH 16
#define PATHS 20000

/* The bits of the number choose the frames, so each has a stack of its own. */
static uint32_t add_path(struct sample_set *set, struct code_source *source, uint32_t path)
{
    struct frame frames[DEPTH];
    for (int i = 0; i < DEPTH; i++)
        frames[i] = (struct frame){source, path >> i & 1};
    return sample_set_add_stack(set, (struct stack){frames, DEPTH});
}

/* Checks that each row that has a path holds that path's value. Returns the sum of all rows. */
static int64_t check_rows(const struct sample_set *set, size_t *with_path)
{
    int64_t sum = 0;
    *with_path = 0;
    for (size_t i = 0; i < sample_set_row_count(set); i++) {
        const struct sample_row *row = sample_set_row(set, i);
        int64_t path = 0;
        int depth = 0;
        for (uint32_t stack = row->key.stack; stack; stack = sample_set_node(set, stack).caller)
            path |= (int64_t)sample_set_frame(set, sample_set_node(set, stack).frame).address << depth++;
        assert_int_equal(depth == DEPTH ? row->values[0] : MARKER_OVERFLOW, path);
        *with_path += depth == DEPTH;
        sum += row->values[0];
    }
    return sum;
}

static struct sample_set *fill(struct code_source *source, size_t max_bytes)
{
    struct sample_set *set = sample_set_new(max_bytes);
    for (uint32_t path = 1; path <= PATHS; path++)
        sample_set_values(set, (struct sample_key){.stack = add_path(set, source, path)})[0] += path;
    return set;
}

static void no_stack_is_taken_for_another_and_a_copy_stands_alone(void **state UNUSED)
{
    struct code_source *source = nameless_source_new("code");
    struct sample_set *set = fill(source, 8 * MIB);
    struct sample_set *copy = sample_set_copy(set);
    sample_set_free(set);
    size_t with_path;
    assert_int_equal(check_rows(copy, &with_path), (int64_t)PATHS * (PATHS + 1) / 2);
    assert_int_equal(with_path, PATHS);
    assert_int_equal(sample_set_counters(copy)->overflow, 0);
    sample_set_free(copy);
    assert_int_equal(source->references, 1);
    code_source_release(source);
}

static void a_full_set_keeps_the_total_and_counts_what_overflowed(void **state UNUSED)
{
    struct code_source *source = nameless_source_new("code");
    struct sample_set *set = fill(source, 64 * KIB);
    size_t with_path;
    assert_int_equal(check_rows(set, &with_path), (int64_t)PATHS * (PATHS + 1) / 2);
    assert_in_range(with_path, 1, PATHS / 2);
    assert_int_equal(sample_set_counters(set)->overflow, PATHS - with_path);
    assert_in_range(sample_set_bytes(set), 0, 96 * KIB);
    sample_set_free(set);
    code_source_release(source);
}

static void a_stack_that_comes_again_gets_its_first_answer(void **state UNUSED)
{
    struct code_source *source = nameless_source_new("code");
    struct sample_set *set = sample_set_new(64 * KIB);
    static uint32_t first_answers[PATHS];
    for (uint32_t path = 0; path < PATHS; path++) {
        first_answers[path] = add_path(set, source, path);
        assert_int_equal(add_path(set, source, path), first_answers[path]);
    }
    size_t overflowed = 0;
    for (uint32_t path = 0; path < PATHS; path++) {
        assert_int_equal(add_path(set, source, path), first_answers[path]);
        overflowed += !sample_set_frame(set, sample_set_node(set, first_answers[path]).frame).source;
    }
    assert_in_range(overflowed, 1, PATHS - 1);
    assert_int_equal(sample_set_counters(set)->overflow, 3 * overflowed);
    sample_set_free(set);
    code_source_release(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_stack_is_taken_for_another_and_a_copy_stands_alone),
        cmocka_unit_test(a_full_set_keeps_the_total_and_counts_what_overflowed),
        cmocka_unit_test(a_stack_that_comes_again_gets_its_first_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
