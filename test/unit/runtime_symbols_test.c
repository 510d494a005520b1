#include "runtime/runtime_symbols.h"

#include <stdio.h>

#include "base/macros.h"
#include "support/test.h"

#define TEXT_BYTES 100

static void print_line(void *text, size_t index UNUSED, const struct code_line *lines, size_t count UNUSED)
{
    snprintf(text, TEXT_BYTES, "%s %s:%u", lines->function, lines->file ? lines->file : "-", lines->line);
}

static void assert_reads(struct frame frame, const char *expected)
{
    char text[TEXT_BYTES];
    frame.source->ops->describe(frame.source, &frame.address, 1, print_line, text);
    assert_string_equal(text, expected);
    code_source_release(frame.source);
}

static void equal_text_is_one_frame(void **state UNUSED)
{
    struct runtime_symbols *symbols = runtime_symbols_new("[test]", MIB);
    struct code_line line = {.function = "Shop.open", .file = "shop.py", .line = 7};
    struct frame first = runtime_symbols_add(symbols, &line), again = runtime_symbols_add(symbols, &line);
    line.line++;
    struct frame next_line = runtime_symbols_add(symbols, &line);
    assert_memory_equal(&first, &again, sizeof(first));
    assert_reads(first, "Shop.open shop.py:7");
    assert_reads(again, "Shop.open shop.py:7");
    assert_reads(next_line, "Shop.open shop.py:8");
    assert_reads(runtime_symbols_add(symbols, &(struct code_line){.function = "a\xff\n"}), "a\uFFFD\uFFFD -:0");
    runtime_symbols_free(symbols);
}

static void a_frame_keeps_its_name_after_the_names_start_afresh_or_are_freed(void **state UNUSED)
{
    struct runtime_symbols *symbols = runtime_symbols_new("[test]", 4 * KIB);
    struct frame first = runtime_symbols_add(symbols, &(struct code_line){.function = "first"});
    for (int i = 0; i < 1000; i++) {
        char name[32];
        snprintf(name, sizeof(name), "generated_%d", i);
        code_source_release(runtime_symbols_add(symbols, &(struct code_line){.function = name}).source);
    }
    struct frame last = runtime_symbols_add(symbols, &(struct code_line){.function = "last"});
    runtime_symbols_free(symbols);
    assert_ptr_not_equal(first.source, last.source);
    assert_reads(first, "first -:0");
    assert_reads(last, "last -:0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_text_is_one_frame),
        cmocka_unit_test(a_frame_keeps_its_name_after_the_names_start_afresh_or_are_freed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
