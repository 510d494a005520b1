/* Steps through managed frames by their frame pointers. The kernel and the host compile this same code.
 *
 * A small method sets none, and no method has in its prologue, so the step then passes over its caller. Only the
 * function's start can tell. So the step notes the return addresses near the stack pointer, most of which are stale,
 * and `translate` puts back the callers that it finds to be real. Each note is two words: dotnet_slot_key, and the
 * address. */
#pragma once

#include "runtime/walk.h"

#define DOTNET_NOTED_SLOTS 24
#define DOTNET_MAX_FRAME_BYTES (1U << 20)
#define DOTNET_MAX_REPLACED_WORDS 256

SHARED_INLINE uint64_t dotnet_slot_key(uint64_t depth, uint64_t slot)
{
    return depth << 32 | slot;
}

VERIFIED_ONCE int dotnet_note_slot(struct runtime_walk *walk, uint64_t slot, uint64_t word, uint64_t pc)
{
    /* Managed code lies close together, and a call is `call rel32` or `call r/m64`. */
    const uint64_t reach = 1ULL << 32;
    uint8_t code[8];
    if (!walk || word - pc + reach > 2 * reach || !runtime_read(walk, word - sizeof(code), code, sizeof(code)))
        return false;
    return (code[3] == 0xe8 || code[1] == 0xff || code[2] == 0xff || code[4] == 0xff || code[5] == 0xff ||
            code[6] == 0xff) &&
           runtime_walk_push(walk, dotnet_slot_key(walk->depth, slot), word);
}

/* Whether the bytes before a return address are `lea rdi, [rbp - N]; mov esi, N; call`. */
SHARED_INLINE bool dotnet_is_patchpoint(const uint8_t code[static 24])
{
    const uint8_t *call = code + 19;
    bool is_zero = call[-2] == 0x33 && call[-1] == 0xf6;
    bool is_near = is_zero ? call[-5] == 0x8d && call[-4] == 0x7d : call[-8] == 0x8d && call[-7] == 0x7d;
    bool is_far = is_zero ? call[-8] == 0x8d && call[-7] == 0xbd : call[-11] == 0x8d && call[-10] == 0xbd;
    return call[0] == 0xe8 && (is_zero || call[-5] == 0xbe) && (is_near || is_far);
}

/* A method that loops for long is replaced while it runs. The new code's frame record has the old frame's saved
 * pointer, but a return address in the old code, which asked for the replacement. Gives the old record, which has the
 * caller's. */
SHARED_INLINE uint64_t dotnet_find_replaced_frame(struct unwind_memory *memory, uint64_t frame, uint64_t saved)
{
    uint64_t word;
    for (uint64_t i = 2; i < DOTNET_MAX_REPLACED_WORDS && frame + 8 * i < saved; i++) {
        if (runtime_read_stack(memory, frame + 8 * i, &word) && word == saved)
            return frame + 8 * i;
    }
    return frame;
}

SHARED_INLINE int dotnet_step_frame(struct runtime_walk *walk, struct unwind_cursor *cursor,
                                    struct unwind_memory *memory)
{
    uint64_t stack = cursor->registers[ARCH_STACK_REGISTER], frame = cursor->registers[ARCH_FRAME_REGISTER];
    uint64_t saved, pc;
    if (!(cursor->known >> ARCH_FRAME_REGISTER & 1) || frame % 8 || frame - stack > DOTNET_MAX_FRAME_BYTES ||
        !runtime_read_stack(memory, frame, &saved) || !runtime_read_stack(memory, frame + 8, &pc))
        return RUNTIME_STEP_NATIVE;
    for (uint64_t slot = 0, word;
         slot < DOTNET_NOTED_SLOTS && stack + 8 * slot < frame && runtime_read_stack(memory, stack + 8 * slot, &word);
         slot++)
        dotnet_note_slot(walk, slot, word, cursor->pc);
    if (runtime_read(walk, pc - 24, walk->buffer, 24) && dotnet_is_patchpoint((const uint8_t *)walk->buffer)) {
        frame = dotnet_find_replaced_frame(memory, frame, saved);
        runtime_read_stack(memory, frame + 8, &pc);
    }
    cursor->pc = pc;
    cursor->registers[ARCH_FRAME_REGISTER] = saved;
    cursor->registers[ARCH_STACK_REGISTER] = frame + 16;
    cursor->known = 1U << ARCH_FRAME_REGISTER | 1U << ARCH_STACK_REGISTER;
    cursor->interrupted = false;
    cursor->guessed = true;
    return pc ? UNWIND_CONTINUE : UNWIND_NO_RULE;
}
