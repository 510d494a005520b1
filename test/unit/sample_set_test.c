#include "model/sample_set.h"

#include <stdio.h>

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

static void attributes_make_one_row_in_any_order_and_the_last_value_holds(void **state UNUSED)
{
    struct sample_set *set = sample_set_new(MIB);
    size_t bare_bytes = sample_set_bytes(set);
    struct sample_key first = {0}, second = {0};
    sample_set_put_attribute(set, &first, ATTRIBUTE_HOLDER, TEXT_VALUE(""));
    sample_set_put_attribute(set, &first, ATTRIBUTE_LOCK, VARIABLE_VALUE((struct frame){0}));
    sample_set_put_attribute(set, &first, ATTRIBUTE_HOLDER_STACK, STACK_VALUE(SAMPLE_EMPTY_STACK));
    assert_int_equal(first.attributes, 0);
    assert_int_equal(sample_set_bytes(set), bare_bytes);

    sample_set_put_attribute(set, &first, ATTRIBUTE_TID, NUMBER_VALUE(INT64_MIN));
    sample_set_put_attribute(set, &first, ATTRIBUTE_LOCK, TEXT_VALUE("a"));
    sample_set_put_attribute(set, &first, ATTRIBUTE_HOLDER, TEXT_VALUE("b"));
    sample_set_put_attribute(set, &second, ATTRIBUTE_HOLDER, TEXT_VALUE("b"));
    sample_set_put_attribute(set, &second, ATTRIBUTE_LOCK, TEXT_VALUE("b"));
    sample_set_put_attribute(set, &second, ATTRIBUTE_TID, NUMBER_VALUE(INT64_MIN));
    sample_set_values(set, first)[0] = 7;
    assert_int_equal(sample_set_values(set, second)[0], 0);
    sample_set_put_attribute(set, &second, ATTRIBUTE_LOCK, TEXT_VALUE("a"));
    assert_int_equal(sample_set_values(set, second)[0], 7);
    sample_set_free(set);
}

static void attributes_outlive_the_set_that_they_were_copied_or_imported_from(void **state UNUSED)
{
    struct code_source *source = nameless_source_new("code");
    struct sample_set *set = sample_set_new(MIB), *other = fill(source, 8 * MIB);
    struct sample_key key = {0};
    sample_set_put_attribute(set, &key, ATTRIBUTE_TID, NUMBER_VALUE(-5));
    sample_set_put_attribute(set, &key, ATTRIBUTE_LOCK, VARIABLE_VALUE(((struct frame){source, 4096})));
    sample_set_put_attribute(set, &key, ATTRIBUTE_HOLDER_STATE, TEXT_VALUE("running"));
    sample_set_put_attribute(set, &key, ATTRIBUTE_HOLDER_STACK, STACK_VALUE(add_path(set, source, 77)));
    struct sample_set *copy = sample_set_copy(set);
    sample_set_free(set);
    key = sample_set_import(other, copy, key);
    sample_set_free(copy);
    assert_int_equal(sample_set_attribute(other, key, ATTRIBUTE_TID).number, -5);
    assert_int_equal(sample_set_attribute(other, key, ATTRIBUTE_LOCK).variable.address, 4096);
    assert_string_equal(sample_set_attribute(other, key, ATTRIBUTE_HOLDER_STATE).text, "running");
    assert_int_equal(sample_set_attribute(other, key, ATTRIBUTE_HOLDER).form, VALUE_NONE);
    uint32_t stacks[SAMPLE_MAX_STACKS];
    assert_int_equal(sample_set_stacks_of(other, key, stacks), 2);
    assert_int_equal(stacks[1], add_path(other, source, 77));
    sample_set_free(other);
    assert_int_equal(source->references, 1);
    code_source_release(source);
}

static void attributes_of_endless_values_stay_in_the_limit_and_their_loss_is_counted(void **state UNUSED)
{
    struct sample_set *set = sample_set_new(64 * KIB);
    size_t left_out = 0;
    for (int i = 0; i < PATHS; i++) {
        char text[40];
        snprintf(text, sizeof(text), "%032x", i);
        struct sample_key key = {0};
        sample_set_put_attribute(set, &key, ATTRIBUTE_HOLDER, TEXT_VALUE(text));
        assert_string_equal(sample_set_attribute(set, key, ATTRIBUTE_HOLDER).text ?: text, text);
        left_out += !key.attributes;
    }
    assert_in_range(left_out, 1, PATHS - 100);
    assert_int_equal(sample_set_counters(set)->overflow, left_out);
    assert_in_range(sample_set_bytes(set), 0, 128 * KIB);
    sample_set_free(set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_stack_is_taken_for_another_and_a_copy_stands_alone),
        cmocka_unit_test(a_full_set_keeps_the_total_and_counts_what_overflowed),
        cmocka_unit_test(a_stack_that_comes_again_gets_its_first_answer),
        cmocka_unit_test(attributes_make_one_row_in_any_order_and_the_last_value_holds),
        cmocka_unit_test(attributes_outlive_the_set_that_they_were_copied_or_imported_from),
        cmocka_unit_test(attributes_of_endless_values_stay_in_the_limit_and_their_loss_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
