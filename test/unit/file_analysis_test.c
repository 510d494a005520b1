#include "runtime/file_analysis.h"

#include <fcntl.h>
#include <unistd.h>

#include "elf/parser.h"
#include "process/nameless_source.h"
#include "support/test.h"

/* Only .symtab has it. */
static __attribute__((used)) void je_malloc(void)
{
}

#define SEARCHES_PER_FILE 2 /* of its text, and of its symbols */

static atomic_uint searches;
static atomic_bool may_answer;

/* Fails the first round's searches, and holds the next. */
static int hinder_searches(const struct parser_request *request, int code, struct parser_buffer *reply UNUSED)
{
    if (request->lane != PARSER_LANE_SEARCH)
        return code;
    if (++searches <= SEARCHES_PER_FILE)
        return EAGAIN;
    while (!may_answer)
        usleep(1000);
    return code;
}

static void a_search_that_is_slow_is_not_waited_for_and_one_without_an_answer_is_repeated(void **state UNUSED)
{
    static const struct runtime_ops no_runtime;
    struct runtime_context contexts[RUNTIME_ID_COUNT];
    for (size_t i = 0; i < ARRAY_LENGTH(contexts); i++)
        contexts[i] = (struct runtime_context){.ops = &no_runtime};
    struct file_analysis *analysis = file_analysis_new(contexts);
    struct elf_file *file = elf_file_open(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), NULL);
    struct module *module = module_new(nameless_source_new("/program"), file, 1);
    module->has_own_allocator = false; /* a sanitizer may have linked its malloc in */
    parser_intercept(hinder_searches);
    while (searches <= SEARCHES_PER_FILE) {
        assert_false(file_analysis_ask(analysis, module));
        usleep(1000);
    }
    assert_false(module->has_own_allocator);
    may_answer = true;
    while (!file_analysis_ask(analysis, module))
        usleep(1000);
    assert_true(module->has_own_allocator);
    assert_int_equal(searches, 2 * SEARCHES_PER_FILE);
    file_analysis_free(analysis);
    module_release(module);
    elf_file_release(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_search_that_is_slow_is_not_waited_for_and_one_without_an_answer_is_repeated)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
