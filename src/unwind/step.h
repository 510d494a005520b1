/* One step of a stack walk. The kernel and the host compile this same code; each defines unwind_read. */
#pragma once

#include <stdbool.h>

#include "model/unwind_status.h"
#include "unwind/cursor.h"
#include "unwind/goroutine.h"
#include "unwind/rule.h"

struct unwind_memory;
SHARED_INLINE bool unwind_read(struct unwind_memory *memory, uint64_t address, uint64_t *word);

#define REGISTER_BIT(number) (1U << (number))
#define KEPT_REGISTERS \
    (REGISTER_BIT(ARCH_STACK_REGISTER) | REGISTER_BIT(ARCH_FRAME_REGISTER) | REGISTER_BIT(ARCH_EXTRA_REGISTER))

/* No real frame is this large, while a register that holds something else usually points further. */
#define MAX_GUESSED_FRAME_BYTES (1U << 20)

SHARED_INLINE bool step_register(const struct unwind_cursor *cursor, uint64_t number, uint64_t *value)
{
    number %= ARCH_REGISTER_COUNT;
    *value = cursor->registers[number];
    return cursor->known >> number & 1;
}

SHARED_INLINE enum unwind_status step_arrive(struct unwind_cursor *cursor, uint64_t pc, uint64_t sp)
{
    cursor->pc = pc & ARCH_CODE_ADDRESS_MASK;
    cursor->registers[ARCH_STACK_REGISTER] = sp;
    cursor->known &= KEPT_REGISTERS;
    return cursor->pc ? UNWIND_CONTINUE : cursor->guessed ? UNWIND_NO_RULE : UNWIND_COMPLETE;
}

SHARED_INLINE enum unwind_status step_over_signal(struct unwind_cursor *cursor, struct unwind_memory *memory)
{
    uint64_t context = cursor->registers[ARCH_STACK_REGISTER];
    uint64_t pc, sp;
    if (!unwind_read(memory, context + ARCH_SIGNAL_PC_OFFSET, &pc) ||
        !unwind_read(memory, context + ARCH_SIGNAL_STACK_OFFSET, &sp) ||
        !unwind_read(memory, context + ARCH_SIGNAL_FRAME_OFFSET, &cursor->registers[ARCH_FRAME_REGISTER]) ||
        !unwind_read(memory, context + ARCH_SIGNAL_EXTRA_OFFSET, &cursor->registers[ARCH_EXTRA_REGISTER]))
        return UNWIND_UNREADABLE_STACK;
    cursor->known = KEPT_REGISTERS;
    cursor->interrupted = true;
    return step_arrive(cursor, pc, sp);
}

SHARED_INLINE enum unwind_status step_by_frame_pointer(struct unwind_cursor *cursor, struct unwind_memory *memory)
{
    uint64_t frame, pc;
    if (!step_register(cursor, ARCH_FRAME_REGISTER, &frame))
        return UNWIND_NO_RULE;
    if (cursor->guessed && (frame % 8 || frame - cursor->registers[ARCH_STACK_REGISTER] > MAX_GUESSED_FRAME_BYTES))
        return UNWIND_NO_RULE;
    if (!frame)
        return UNWIND_COMPLETE;
    if (!unwind_read(memory, frame + 8, &pc) || !unwind_read(memory, frame, &cursor->registers[ARCH_FRAME_REGISTER]))
        return cursor->guessed ? UNWIND_NO_RULE : UNWIND_UNREADABLE_STACK;
    cursor->known &= ~REGISTER_BIT(ARCH_EXTRA_REGISTER);
    cursor->interrupted = false;
    return step_arrive(cursor, pc, frame + 16);
}

SHARED_INLINE void step_restore(struct unwind_cursor *cursor, unsigned number, struct unwind_memory *memory,
                                uint64_t address)
{
    /* Few callers need the register, so a failure waits until one does. */
    uint32_t restored = unwind_read(memory, address, &cursor->registers[number]);
    cursor->known = (cursor->known & ~REGISTER_BIT(number)) | restored << number;
}

SHARED_INLINE enum unwind_status step_by_cfa(struct unwind_cursor *cursor, const struct unwind_rule *rule,
                                             struct unwind_memory *memory)
{
    uint64_t cfa, pc;
    if (!step_register(cursor, rule->base_register, &cfa)) {
        /* Assembly keeps its frame in any register that it knows its own subroutines to leave alone. */
        if (cfa - cursor->registers[ARCH_STACK_REGISTER] > MAX_GUESSED_FRAME_BYTES)
            return UNWIND_UNSUPPORTED_RULE;
        cursor->guessed |= GUESSED_BY_CODE;
    }
    cfa += (uint64_t)(int64_t)rule->offset;
    if (rule->kind == RULE_PLT && cursor->pc % 16 >= rule->operand)
        cfa += 8;
    if (rule->kind == RULE_INDIRECT) {
        uint64_t words = 0;
        if (rule->index_register && !step_register(cursor, rule->index_register - 1U, &words))
            return UNWIND_UNSUPPORTED_RULE;
        cfa += words * 8;
        if (!unwind_read(memory, cfa, &cfa))
            return UNWIND_UNREADABLE_STACK;
        cfa += rule->operand;
    }

    /* Only a rule that leaves the stack pointer aside may move to another stack. */
    bool in_register = rule->flags & RULE_RETURN_IN_REGISTER;
    if (rule->kind != RULE_INDIRECT && rule->base_register == ARCH_STACK_REGISTER &&
        cfa + in_register <= cursor->registers[ARCH_STACK_REGISTER])
        return UNWIND_BAD_FRAME;
    if (in_register && !(cursor->interrupted && step_register(cursor, (uint64_t)rule->return_slot, &pc)))
        return UNWIND_UNSUPPORTED_RULE;
    if (rule->flags & RULE_RETURN_NEARBY)
        pc = cursor->pc + (uint64_t)(int64_t)rule->return_slot;
    else if (!in_register && !unwind_read(memory, cfa + (uint64_t)(rule->return_slot * 8L), &pc))
        return UNWIND_UNREADABLE_STACK;

    if (rule->flags & RULE_FRAME_SAVED) {
        uint64_t base = rule->flags & RULE_FRAME_FROM_FRAME ? cursor->registers[ARCH_FRAME_REGISTER] : cfa;
        step_restore(cursor, ARCH_FRAME_REGISTER, memory, base + (uint64_t)(rule->frame_slot * 8L));
    }
    if (rule->flags & RULE_EXTRA_SAVED)
        step_restore(cursor, ARCH_EXTRA_REGISTER, memory, cfa + (uint64_t)(rule->extra_slot * 8L));
    cursor->interrupted = false;
    return step_arrive(cursor, pc, cfa);
}

/* runtime.morestack never returns, and leaves nothing on its own stack. This is the way that Go's profiler takes. A
 * thread that has given up its goroutine meanwhile has no caller. */
SHARED_INLINE enum unwind_status step_to_goroutine(struct unwind_cursor *cursor, const struct unwind_rule *rule,
                                                   struct unwind_memory *memory)
{
    uint64_t running = cursor->registers[GO_G_REGISTER], thread, goroutine, owner, sp, pc;
    if (running == GO_NO_GOROUTINE)
        return UNWIND_COMPLETE;
    if (cursor->interrupted || !rule->offset)
        return UNWIND_UNSUPPORTED_RULE;
    if (!unwind_read(memory, running + GO_G_THREAD, &thread) ||
        !unwind_read(memory, thread + (uint64_t)(int64_t)rule->offset, &goroutine))
        return UNWIND_UNREADABLE_STACK;
    if (!goroutine)
        return UNWIND_COMPLETE;
    if (!unwind_read(memory, goroutine + GO_G_THREAD, &owner) || !unwind_read(memory, goroutine + GO_G_SAVED_SP, &sp) ||
        !unwind_read(memory, goroutine + GO_G_SAVED_PC, &pc))
        return UNWIND_UNREADABLE_STACK;
    return owner == thread && sp ? step_arrive(cursor, pc, sp) : UNWIND_COMPLETE;
}

SHARED_INLINE enum unwind_status step_by_rule(struct unwind_cursor *cursor, const struct unwind_rule *rule,
                                              struct unwind_memory *memory)
{
    switch (rule->kind) {
    case RULE_REGISTER:
    case RULE_INDIRECT:
    case RULE_PLT:
        return step_by_cfa(cursor, rule, memory);
    case RULE_NONE:
    case RULE_FRAME_POINTER:
        return step_by_frame_pointer(cursor, memory);
    case RULE_SIGNAL:
        return step_over_signal(cursor, memory);
    case RULE_GOROUTINE:
        return step_to_goroutine(cursor, rule, memory);
    case RULE_ROOT:
        return UNWIND_COMPLETE;
    default:
        return UNWIND_UNSUPPORTED_RULE;
    }
}

/* Moves the cursor to the caller. `rule` is the one for unwind_cursor_address. */
SHARED_INLINE enum unwind_status unwind_step(struct unwind_cursor *cursor, const struct unwind_rule *rule,
                                             struct unwind_memory *memory)
{
    if (rule->flags & RULE_ROOT_IN_CHILD && cursor->known & 1 && !cursor->registers[0])
        return UNWIND_COMPLETE;
    cursor->guessed = rule->kind == RULE_NONE ? GUESSED_BY_FRAME_POINTER
                                              : (rule->flags / RULE_INFERRED & 1) * GUESSED_BY_CODE |
                                                    (rule->flags / RULE_SCANNED & 1) * GUESSED_BY_SCAN;
    enum unwind_status status = step_by_rule(cursor, rule, memory);
    cursor->guesses |= cursor->guessed;
    if (rule->is_go_scheduler)
        cursor->registers[GO_G_REGISTER] = GO_NO_GOROUTINE;
    return status;
}
