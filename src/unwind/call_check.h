/* When a step has to be checked against the calling instruction, and the kernel's way to do it. Shared with BPF code.
 */
#pragma once

#include <stdbool.h>

#include "model/unwind_status.h"
#include "unwind/cursor.h"
#include "unwind/rule.h"

/* A zero for a return address may be a stack's end, but it is also what a wrong rule finds most often. */
SHARED_INLINE bool unwind_end_is_sure(const struct unwind_rule *rule, const struct unwind_cursor *before)
{
    return rule->kind == RULE_ROOT || rule->kind == RULE_FRAME_POINTER || rule->kind == RULE_GOROUTINE ||
           (rule->flags & RULE_ROOT_IN_CHILD && before->interrupted);
}

/* Hand-written unwind data is wrong mostly in a leaf, so that step is checked like a guess. */
SHARED_INLINE bool unwind_needs_check(const struct unwind_cursor *before, const struct unwind_cursor *after)
{
    return after->guessed || (before->interrupted && !after->interrupted);
}

/* `code` is the eight bytes before a return address. A looser arch_call_before that needs no decoder. */
SHARED_INLINE bool unwind_follows_call(uint64_t code)
{
#ifdef ARCH_X86_64
    /* The opcode and the shape of the operand, for a call of 2, 3, 4, 6 or 7 bytes. */
    return (code >> 24 & 0xff) == 0xe8 || (code >> 48 & 0x38ff) == 0x10ff || (code >> 40 & 0xb8ff) == 0x10ff ||
           (code >> 32 & 0xffff) == 0x54ff || (code >> 16 & 0x78ff) == 0x10ff || (code >> 8 & 0x7fff) == 0x14ff;
#else
    return code >> 58 == 0x25 || (code >> 32 & 0xfefff000) == 0xd63f0000;
#endif
}
