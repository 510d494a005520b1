#include "base/arch/arm64_instruction.h"

#include "base/macros.h"
#include "support/test.h"

#define NONE ARM64_NO_REGISTER

/* The words are what GNU as makes of the text. */
static const struct {
    const char *text;
    uint32_t word;
    struct arm64_instruction meaning;
} cases[] = {
    {"stp x29, x30, [sp, #-48]!", 0xa9bd7bfd, {ARM64_STORE, 29, 30, -48, -48}},
    {"ldp x29, x30, [sp], #48", 0xa8c37bfd, {ARM64_LOAD, 29, 30, 0, 48}},
    {"stp x19, x30, [sp, #16]", 0xa9017bf3, {ARM64_STORE, 19, 30, 16, 0}},
    {"stp d8, d9, [sp, #-32]!", 0x6dbe27e8, {ARM64_STORE, NONE, NONE, -32, -32}},
    {"stp q0, q1, [sp, #-64]!", 0xadbe07e0, {ARM64_STORE, NONE, NONE, -64, -64}},
    {"str x30, [sp, #-16]!", 0xf81f0ffe, {ARM64_STORE, 30, NONE, -16, -16}},
    {"ldr x30, [sp], #16", 0xf84107fe, {ARM64_LOAD, 30, NONE, 0, 16}},
    {"ldr x30, [sp, #4088]", 0xf947fffe, {ARM64_LOAD, 30, NONE, 4088, 0}},
    {"stp x29, x30, [x0, #-16]!", 0xa9bf781d, {0}},
    {"sub sp, sp, #32, lsl #12", 0xd14083ff, {ARM64_ADD, ARM64_SP, ARM64_SP, -131072, 0}},
    {"add x29, sp, #32", 0x910083fd, {ARM64_ADD, 29, ARM64_SP, 32, 0}},
    {"mov sp, x29", 0x910003bf, {ARM64_ADD, ARM64_SP, 29, 0, 0}},
    {"sub sp, sp, x12", 0xcb2c63ff, {.effect = ARM64_COMPUTED_SP}},
    {"and sp, x9, #-64", 0x927ae53f, {.effect = ARM64_COMPUTED_SP}},
    {"cmp x0, #1", 0xf100041f, {0}},
    {"bl .-8", 0x97fffffe, {.effect = ARM64_CALL, .offset = -8}},
    {"b .+4096", 0x14000400, {.effect = ARM64_JUMP, .offset = 4096}},
    {"b.ne .-4", 0x54ffffe1, {.effect = ARM64_BRANCH, .offset = -4}},
    {"cbz w0, .+12", 0x34000060, {.effect = ARM64_BRANCH, .offset = 12}},
    {"tbnz x1, #63, .-32", 0xb7ffff01, {.effect = ARM64_BRANCH, .offset = -32}},
    {"ret", 0xd65f03c0, {.effect = ARM64_LEAVE}},
    {"retaa", 0xd65f0bff, {.effect = ARM64_LEAVE}},
    {"br x17", 0xd61f0220, {.effect = ARM64_LEAVE}},
    {"blr x1", 0xd63f0020, {0}},
    {"paciasp", 0xd503233f, {0}},
};

static void instructions_mean_what_was_assembled(void **state UNUSED)
{
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct arm64_instruction got = arm64_decode(cases[i].word), wanted = cases[i].meaning;
        if (got.effect != wanted.effect || got.first != wanted.first || got.second != wanted.second ||
            got.offset != wanted.offset || got.sp_change != wanted.sp_change)
            fail_msg("%s: effect %d, registers %u and %u, offset %d, sp by %d", cases[i].text, got.effect, got.first,
                     got.second, got.offset, got.sp_change);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(instructions_mean_what_was_assembled)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
