#include <stdlib.h>
#include <string.h>

#include "runtime/hotspot/encodings.h"
#include "runtime/hotspot/frame_scan.h"
#include "runtime/hotspot/frame_shape.h"
#include "support/test.h"

struct instruction {
    const char *bytes; /* as an assembler gives them */
    enum hotspot_shape shape;
};

static void check_shapes(const struct instruction *instructions, size_t count, uint64_t frame_bytes)
{
    uint8_t code[256] = {0};
    size_t starts[32], end = offsetof(struct hotspot_code, next);
    for (size_t i = 0; i < count; i++) {
        starts[i] = end;
        for (char *text = (char *)instructions[i].bytes; *text;)
            code[end++] = (uint8_t)strtoul(text, &text, 16);
    }
    for (size_t i = 0; i < count; i++) {
        struct hotspot_code around;
        memcpy(&around, code + starts[i] - offsetof(struct hotspot_code, next), sizeof(around));
        if (hotspot_shape_at(&around, frame_bytes) != instructions[i].shape)
            fail_msg("wrong shape at %s", instructions[i].bytes);
    }
}

static void a_compiled_frame_is_followed_through_each_instruction(UNUSED void **state)
{
    static const struct instruction method[] = {
        {"89 84 24 00 c0 fe ff", HOTSPOT_NO_FRAME},    /* mov [rsp - 0x14000], eax */
        {"55", HOTSPOT_NO_FRAME},                      /* push rbp */
        {"48 83 ec 30", HOTSPOT_PUSHED_FRAME},         /* sub rsp, 0x30 */
        {"89 84 24 80 00 00 00", HOTSPOT_WHOLE_FRAME}, /* mov [rsp + 0x80], eax */
        {"0f 87 10 00 00 00", HOTSPOT_WHOLE_FRAME},    /* ja */
        {"48 83 c4 30", HOTSPOT_WHOLE_FRAME},          /* add rsp, 0x30 */
        {"5d", HOTSPOT_PUSHED_FRAME},                  /* pop rbp */
        {"49 3b a7 40 03 00 00", HOTSPOT_NO_FRAME},    /* cmp rsp, [r15 + 0x340] */
        {"0f 87 01 00 00 00", HOTSPOT_NO_FRAME},       /* ja */
        {"c3", HOTSPOT_NO_FRAME},                      /* ret */
        {"48 83 c4 30", HOTSPOT_WHOLE_FRAME},
        {"5d", HOTSPOT_PUSHED_FRAME},
        {"e9 00 10 00 00", HOTSPOT_NO_FRAME}, /* jmp */
    };
    check_shapes(method, ARRAY_LENGTH(method), 0x40);
}

static void a_leaf_method_saves_rbp_after_it_has_made_room(UNUSED void **state)
{
    static const struct instruction method[] = {
        {"48 81 ec 18 00 00 00", HOTSPOT_NO_FRAME}, /* sub rsp, 0x18 */
        {"48 89 6c 24 10", HOTSPOT_UNSAVED_FRAME},  /* mov [rsp + 0x10], rbp */
        {"48 8b c2", HOTSPOT_WHOLE_FRAME},          /* mov rax, rdx */
        {"48 89 6c 24 08", HOTSPOT_WHOLE_FRAME},    /* mov [rsp + 8], rbp */
        {"49 3b 67 28", HOTSPOT_NO_FRAME},          /* cmp rsp, [r15 + 0x28] */
        {"0f 87 01 00 00 00", HOTSPOT_NO_FRAME},
    };
    check_shapes(method, ARRAY_LENGTH(method), 0x20);
}

static void a_native_wrapper_tests_for_an_exception_after_it_has_left(UNUSED void **state)
{
    static const struct instruction wrapper[] = {
        {"55", HOTSPOT_NO_FRAME},
        {"48 8b ec", HOTSPOT_PUSHED_FRAME}, /* mov rbp, rsp */
        {"48 83 ec 40", HOTSPOT_PUSHED_FRAME},
        {"c9", HOTSPOT_WHOLE_FRAME},                   /* leave */
        {"49 81 7f 08 00 00 00 00", HOTSPOT_NO_FRAME}, /* cmp qword [r15 + 8], 0 */
        {"0f 85 01 00 00 00", HOTSPOT_NO_FRAME},       /* jne */
        {"c9", HOTSPOT_WHOLE_FRAME},
        {"49 83 7f 08 00", HOTSPOT_NO_FRAME},
        {"0f 85 01 00 00 00", HOTSPOT_NO_FRAME},
    };
    check_shapes(wrapper, ARRAY_LENGTH(wrapper), 0x50);
}

struct arm64_row {
    uint32_t word; /* as an assembler gives it */
    enum hotspot_record record;
    int32_t offset;
};

#define ON_TOP HOTSPOT_RECORD_ON_TOP
#define IN_REGISTERS HOTSPOT_RECORD_IN_REGISTERS
#define ABOVE_SP HOTSPOT_RECORD_ABOVE_SP

static void check_records(const struct arm64_row *rows, size_t count)
{
    uint32_t code[64] = {0};
    for (size_t i = 0; i < count; i++)
        code[HOTSPOT_SCAN_BEHIND + i] = rows[i].word;
    for (size_t i = 0; i < count; i++) {
        struct hotspot_scan scan = {0};
        memcpy(scan.code, code + i, sizeof(scan.code));
        for (size_t k = 0;
             k < HOTSPOT_SCAN_AHEAD && hotspot_scan_instruction(&scan, scan.code[HOTSPOT_SCAN_BEHIND + k]);)
            k++;
        hotspot_scan_finish(&scan);
        if (scan.record != rows[i].record || scan.offset != rows[i].offset)
            fail_msg("row %zu has %d at %d", i, scan.record, scan.offset);
    }
}

static void an_arm64_frame_is_followed_through_each_instruction(UNUSED void **state)
{
    static const struct arm64_row method[] = {
        {0xd14053e9, IN_REGISTERS, 0},  /* sub x9, sp, #0x14000 */
        {0xf900013f, IN_REGISTERS, 0},  /* str xzr, [x9] */
        {0xd10103ff, IN_REGISTERS, 0},  /* sub sp, sp, #64 */
        {0xa9037bfd, IN_REGISTERS, 64}, /* stp x29, x30, [sp, #48] */
        {0x91000440, ABOVE_SP, 48},     /* add x0, x2, #1 */
        {0xa9437bfd, ABOVE_SP, 48},     /* ldp x29, x30, [sp, #48] */
        {0x910103ff, IN_REGISTERS, 64}, /* add sp, sp, #64 */
        {0xf9401788, IN_REGISTERS, 0},  /* ldr x8, [x28, #40] */
        {0x54000048, IN_REGISTERS, 0},  /* b.hi */
        {0xd65f03c0, IN_REGISTERS, 0},  /* ret */
        {0xa9bf27ff, ON_TOP, 0},        /* stp xzr, x9, [sp, #-16]! */
        {0xd63f0100, ON_TOP, 16},       /* blr x8 */
        {0x910043ff, ON_TOP, 16},       /* add sp, sp, #16 */
        {0x17fffff7, ON_TOP, 0},        /* b */
        {0xa9437bfd, ABOVE_SP, 48},     {0x910103ff, IN_REGISTERS, 64},
        {0x14001000, IN_REGISTERS, 0}, /* b, which passes on an exception */
    };
    check_records(method, ARRAY_LENGTH(method));
}

static void an_arm64_wrapper_links_its_frame(UNUSED void **state)
{
    static const struct arm64_row wrapper[] = {
        {0xa9bf7bfd, IN_REGISTERS, 0},         /* stp x29, x30, [sp, #-16]! */
        {0x910003fd, ABOVE_SP, 0},             /* mov x29, sp */
        {0xd10143ff, ABOVE_SP, 0},             /* sub sp, sp, #80 */
        {0xd63f0100, HOTSPOT_RECORD_AT_FP, 0}, /* blr x8 */
        {0x910003bf, HOTSPOT_RECORD_AT_FP, 0}, /* mov sp, x29 */
        {0xa8c17bfd, ABOVE_SP, 0},             /* ldp x29, x30, [sp], #16 */
        {0xd65f03c0, IN_REGISTERS, 0},
    };
    check_records(wrapper, ARRAY_LENGTH(wrapper));
}

static uint32_t line_of(const char *bytes, size_t count, uint32_t version, uint32_t index)
{
    return hotspot_line_of(&(struct hotspot_stream){(const uint8_t *)bytes, count, version, false}, index);
}

static void line_tables_are_read_in_both_encodings(UNUSED void **state)
{
    /* Line 200 from bytecode 0, 202 from 5, and 199 from 9. */
    const char old[] = "\xff\x00\xd0\x03\x2a\xff\x08\x05", new[] = "\xff\x01\xd1\x04\x2a\xff\x09\x06";
    static const uint32_t lines[] = {200, 200, 200, 200, 200, 202, 202, 202, 202, 199, 199};
    for (uint32_t i = 0; i < ARRAY_LENGTH(lines); i++) {
        assert_int_equal(line_of(old, sizeof(old), 17, i), lines[i]);
        assert_int_equal(line_of(new, sizeof(new), 21, i), lines[i]);
    }
    for (size_t cut = 0; cut < sizeof(old); cut++)
        assert_int_equal(line_of(old, cut, 17, 0), 0);
}

static void names_read_as_in_the_source(UNUSED void **state)
{
    char name[] = "a/b/\xed\xa0\xb5\xed\xbb\x91$$Lambda+0x00007f0001";
    hotspot_text_to_utf8(name);
    hotspot_class_to_source_form(name);
    assert_string_equal(name, "a.b.\U0001D6D1$$Lambda");
    char cut[] = "x\xed\xa0\xb5\xed";
    hotspot_text_to_utf8(cut);
    assert_string_equal(cut, "x\xed\xa0\xb5\xed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compiled_frame_is_followed_through_each_instruction),
        cmocka_unit_test(a_leaf_method_saves_rbp_after_it_has_made_room),
        cmocka_unit_test(a_native_wrapper_tests_for_an_exception_after_it_has_left),
        cmocka_unit_test(an_arm64_frame_is_followed_through_each_instruction),
        cmocka_unit_test(an_arm64_wrapper_links_its_frame),
        cmocka_unit_test(line_tables_are_read_in_both_encodings),
        cmocka_unit_test(names_read_as_in_the_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
