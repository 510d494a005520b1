#include <errno.h>
#include <string.h>

#include "support/symbols.h"
#include "symbol/debug_links.h"
#include "symbol/line_cache.h"
#include "symbol/reply_check.h"
#include "symbol/reply_writer.h"

#define ADDRESS_COUNT 2
#define LINES(...) (struct symbol_reply_line[]){__VA_ARGS__}, ARRAY_LENGTH(((struct symbol_reply_line[]){__VA_ARGS__}))
#define AT(index)                               \
    {                                           \
        .address_index = (index), .function = 1 \
    }
#define TEXT(literal) literal, sizeof(literal) - 1

static bool passes(const struct symbol_reply_line *lines, size_t count, const char *text, size_t text_bytes)
{
    struct parser_buffer reply = {0};
    parser_put(&reply, &(struct symbol_reply_header){.line_count = (uint32_t)count},
               sizeof(struct symbol_reply_header));
    parser_put(&reply, lines, count * sizeof(*lines));
    parser_put(&reply, text, text_bytes);
    struct checked_reply checked;
    bool passed = checked_reply_init(&checked, reply.bytes.items, reply.bytes.count, ADDRESS_COUNT, true) == 0;
    assert_true(passed || errno == EBADMSG);
    checked_reply_clear(&checked);
    array_clear(&reply.bytes);
    return passed;
}

static void text_must_be_clean_ended_and_short(void **state UNUSED)
{
    assert_true(passes(LINES({.function = 1}), TEXT("caf\xc3\xa9\0")));
    assert_false(passes(LINES({.function = 1}), TEXT("unended")));
    assert_false(passes(LINES({.function = 1}), TEXT("\x1b[2J\0")));
    assert_false(passes(LINES({.function = 1}), TEXT("caf\xc3\0")));
    assert_false(passes(LINES({.function = 1}), TEXT("\0")));
    static char text[SYMBOL_REPLY_MAX_TEXT_BYTES + 2];
    memset(text, 'x', sizeof(text) - 1);
    assert_true(passes(LINES({.function = 1}), text + 1, sizeof(text) - 1));
    assert_false(passes(LINES({.function = 1}), text, sizeof(text)));
}

static void lines_must_stay_within_the_question_and_the_strings(void **state UNUSED)
{
    assert_true(passes(LINES(AT(1), AT(1), AT(0)), TEXT("f\0")));
    assert_false(passes(LINES(AT(ADDRESS_COUNT)), TEXT("f\0")));
    assert_false(passes(LINES(AT(0), AT(1), AT(0)), TEXT("f\0")));
    assert_false(passes(LINES({.file = 1}), TEXT("f\0")));
    assert_false(passes(LINES({.function = 2}), TEXT("f\0")));
    assert_false(passes(LINES({.function = 1, .system_name = 2}), TEXT("f\0")));
    assert_false(passes(LINES({.function = 1, .file = UINT32_MAX}), TEXT("f\0")));
    struct symbol_reply_line deep[MAX_LINES_PER_ADDRESS + 1];
    for (size_t i = 0; i < ARRAY_LENGTH(deep); i++)
        deep[i] = (struct symbol_reply_line){.function = 1};
    assert_true(passes(deep, MAX_LINES_PER_ADDRESS, TEXT("f\0")));
    assert_false(passes(deep, MAX_LINES_PER_ADDRESS + 1, TEXT("f\0")));
}

static void expect_outermost(void *visits, size_t index UNUSED, const struct code_line *lines, size_t count)
{
    assert_int_equal(count, 1);
    assert_string_equal(lines[0].function, "outer\xef\xbf\xbd");
    ++*(int *)visits;
}

static void an_address_that_no_reply_could_hold_keeps_its_outermost_line(void **state UNUSED)
{
    static char huge[SYMBOL_NAME_MAX_BYTES];
    memset(huge, 'x', sizeof(huge) - 1);
    struct code_line lines[MAX_LINES_PER_ADDRESS];
    for (size_t i = 0; i < ARRAY_LENGTH(lines); i++)
        lines[i] =
            (struct code_line){.function = i + 1 < ARRAY_LENGTH(lines) ? "inner" : "outer\n", .system_name = huge};
    struct reply_writer writer = {0};
    struct parser_buffer reply = {0};
    reply_writer_add(&writer, 0, lines, ARRAY_LENGTH(lines));
    reply_writer_finish(&writer, 0, &reply);
    struct checked_reply checked;
    assert_int_equal(checked_reply_init(&checked, reply.bytes.items, reply.bytes.count, 1, true), 0);
    assert_int_equal(checked.trouble, SYMBOL_TROUBLE_SHED);
    int visits = 0;
    checked_reply_visit(&checked, expect_outermost, &visits);
    assert_int_equal(visits, 1);
    checked_reply_clear(&checked);
    array_clear(&reply.bytes);
}

static const char *forged_link;

static int forge_links(const struct parser_request *request UNUSED, int code, struct parser_buffer *reply)
{
    if (code)
        return code;
    reply->bytes.count = 0;
    parser_put_string(reply, forged_link);
    parser_put_value(reply, uint32_t, 0);
    parser_put_value(reply, uint8_t, 0);
    parser_put_string(reply, NULL);
    return 0;
}

static void a_debug_link_may_not_lead_to_another_folder(void **state UNUSED)
{
    struct elf_file *file = open_elf("/proc/self/exe");
    struct debug_links links;
    parser_intercept(forge_links);
    forged_link = "shadow";
    assert_int_equal(debug_links_read(file, &links), 0);
    assert_string_equal(links.separate_name, "shadow");
    forged_link = "../etc/shadow";
    assert_int_equal(debug_links_read(file, &links), -1);
    assert_string_equal(links.separate_name, "");
    parser_intercept(NULL);
    elf_file_release(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_must_be_clean_ended_and_short),
        cmocka_unit_test(lines_must_stay_within_the_question_and_the_strings),
        cmocka_unit_test(an_address_that_no_reply_could_hold_keeps_its_outermost_line),
        cmocka_unit_test(a_debug_link_may_not_lead_to_another_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
