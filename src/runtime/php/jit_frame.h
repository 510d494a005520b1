/* Steps out of the code that OPcache's JIT compiler made. The kernel and the host compile this same code.
 *
 * That code has no frames of its own: the interpreter's loop jumps to it, and it runs in the loop's frame, with at most
 * a little more on the stack. So the step only moves the cursor into the loop, whose own rule does the rest. The place
 * of that frame is known by the return address in it, since few functions call the loop. */
#pragma once

#include "runtime/php/layout.h"

/* A side exit saves all registers. */
#define PHP_JIT_MAX_EXTRA_BYTES 320

SHARED_INLINE bool php_calls_loop(const struct php_settings *settings, uint64_t return_address)
{
    bool found = false;
    for (size_t i = 0; i < PHP_MAX_LOOP_CALLERS; i++)
        found |= return_address - settings->loop_callers[i].start - 1 < settings->loop_callers[i].bytes;
    return found;
}

/* False, with the cursor unchanged, unless the loop's frame begins `extra_bytes` above the stack pointer. */
SHARED_INLINE bool php_step_into_loop(const struct php_settings *settings, struct unwind_cursor *cursor,
                                      struct unwind_memory *memory, uint64_t extra_bytes)
{
    enum {
        MAX_LOOP_FRAME_BYTES = 512
    };
    const struct unwind_rule *rule = &settings->loop_rule;
    uint64_t stack = cursor->registers[ARCH_STACK_REGISTER] + extra_bytes, base = stack, return_address;
    if (rule->base_register == ARCH_FRAME_REGISTER) {
        base = cursor->registers[ARCH_FRAME_REGISTER];
        if (!(cursor->known >> ARCH_FRAME_REGISTER & 1) || base - stack > MAX_LOOP_FRAME_BYTES)
            return false;
    }
    if (!runtime_read_stack(memory, base + (uint64_t)(rule->offset + rule->return_slot * 8L), &return_address) ||
        !php_calls_loop(settings, return_address & ARCH_CODE_ADDRESS_MASK))
        return false;
    cursor->pc = settings->loop;
    cursor->registers[ARCH_STACK_REGISTER] = stack;
    cursor->interrupted = true;
    cursor->guessed = false;
    return true;
}
