#include "support/test.h"

#include <unistd.h>

#include "process/nameless_source.h"
#include "runtime/detector.h"

static bool has_memory = true;

/* NOLINTBEGIN */
typeof(array_grow) __real_array_grow, __wrap_array_grow;

bool __wrap_array_grow(void *items, size_t *capacity, size_t count, size_t item_bytes)
{
    return has_memory && __real_array_grow(items, capacity, count, item_bytes);
}
/* NOLINTEND */

static struct program *find_no_parent(void *context UNUSED, const struct program *program UNUSED)
{
    return NULL;
}

/* It has generated code and no perf map, so the detector wants to ask again. */
static struct program *make_program(void)
{
    struct program *program = program_new((uint32_t)getpid(), 0);
    struct mapping mapping = {
        .start = 0x1000, .limit = 0x2000, .module = module_new(nameless_source_new("[anon]"), NULL, 0)};
    assert_true(address_space_map(&program->space, &mapping, 1));
    module_release(mapping.module);
    return program;
}

static struct detector *make_detector(void)
{
    return detector_new(&(struct detector_config){.max_bytes = MIB, .find_parent = find_no_parent});
}

static void a_start_waits_for_a_runtimes_first_answer_and_not_for_its_retries(void **state UNUSED)
{
    struct detector *detector = make_detector();
    struct program *program = make_program();
    assert_false(detector_is_learning(detector));
    detector_examine(detector, program, 1);
    assert_true(detector_is_learning(detector));

    detector_wait(detector, 60 * NS_PER_S);
    assert_int_not_equal(detector_advance(detector, 2), UINT64_MAX);
    assert_false(detector_is_learning(detector));
    assert_in_range(detector_cpu_ns(detector), 1, NS_PER_S);
    detector_stop(detector);
    program_release(program);
    detector_free(detector);
}

static void a_program_is_held_only_while_it_is_listed(void **state UNUSED)
{
    struct detector *detector = make_detector();
    struct program *program = make_program();

    has_memory = false;
    detector_examine(detector, program, 1);
    has_memory = true;
    assert_int_equal(program->references, 1);

    detector_examine(detector, program, 2);
    detector_examine(detector, program, 3);
    assert_int_equal(program->references, 2);
    program->end_ns = 4;
    detector_wait(detector, 60 * NS_PER_S);
    detector_advance(detector, 5);
    assert_int_equal(program->references, 1);
    program_release(program);
    detector_free(detector);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_start_waits_for_a_runtimes_first_answer_and_not_for_its_retries),
        cmocka_unit_test(a_program_is_held_only_while_it_is_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
