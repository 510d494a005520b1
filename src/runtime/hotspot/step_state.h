/* What the steps of both processors build on. The kernel and the host compile this. */
#pragma once

#include "runtime/hotspot/identity.h"

#define HOTSPOT_MAX_FRAME_BYTES (1U << 20)
#define HOTSPOT_MAX_STUB_FRAME_BYTES 8192
#define HOTSPOT_MAX_ARGUMENT_BYTES 4096
#define HOTSPOT_MAX_SEARCH_WORDS 32

struct __attribute__((may_alias)) hotspot_step {
    struct unwind_memory *memory; /* the host's */
    uint64_t blob;
    uint64_t frame_bytes;        /* with the return address; 0 where the blob does not say */
    uint64_t continuation_entry; /* while the frames come from the heap; see frozen_step.h */
    uint64_t code[12];           /* what is known of the instructions around the pc */
};

SHARED_INLINE struct hotspot_step *hotspot_step_of(struct runtime_walk *walk)
{
    return (struct hotspot_step *)walk->state;
}

SHARED_INLINE uint64_t hotspot_stack_word(struct runtime_walk *walk, uint64_t address)
{
#ifdef __bpf__
    return hotspot_read_word(walk, address);
#else
    uint64_t word;
    return runtime_read_stack(hotspot_step_of(walk)->memory, address, &word) ? word : 0;
#endif
}

SHARED_INLINE uint64_t hotspot_register(const struct unwind_cursor *cursor, unsigned number)
{
    return cursor->registers[number] * (cursor->known >> number & 1);
}

SHARED_INLINE bool hotspot_is_code(const struct runtime_walk *walk, uint64_t address)
{
    return address - hotspot_settings_of(walk)->code_start < hotspot_settings_of(walk)->code_bytes;
}

SHARED_INLINE bool hotspot_is_interpreter(const struct runtime_walk *walk, uint64_t address)
{
    return address - hotspot_settings_of(walk)->interpreter_start < hotspot_settings_of(walk)->interpreter_bytes;
}

SHARED_INLINE int hotspot_arrive(struct unwind_cursor *cursor, uint64_t pc, uint64_t sp, uint64_t fp)
{
    cursor->pc = pc;
    cursor->registers[ARCH_STACK_REGISTER] = sp;
    cursor->registers[ARCH_FRAME_REGISTER] = fp;
    cursor->known = 1U << ARCH_STACK_REGISTER | 1U << ARCH_FRAME_REGISTER;
    cursor->interrupted = cursor->guessed = false;
    return UNWIND_CONTINUE;
}

/* Leaves a frame that ends at `top` with the caller's frame pointer and a return address, if that is in generated
 * code. */
SHARED_INLINE bool hotspot_leave(struct runtime_walk *walk, struct unwind_cursor *cursor, uint64_t top)
{
    uint64_t pc = hotspot_stack_word(walk, top - 8) & ARCH_CODE_ADDRESS_MASK;
    if (!hotspot_is_code(walk, pc))
        return false;
    hotspot_arrive(cursor, pc, top, hotspot_stack_word(walk, top - 16));
    return true;
}

HOTSPOT_FUNCTION int hotspot_push_method(struct runtime_walk *walk, uint64_t method, uint64_t bytecode)
{
    if (walk)
        hotspot_push(walk, HOTSPOT_INTERPRETED, method,
                     (uint64_t)hotspot_fingerprint(walk, method) << 32 | (uint32_t)bytecode);
    return 0;
}

/* Of a whole compiled frame. The VM may have redirected the return to it, to go on in the interpreter. */
SHARED_INLINE uint64_t hotspot_own_pc(struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    uint64_t blob = hotspot_step_of(walk)->blob, sp = cursor->registers[ARCH_STACK_REGISTER];
    if (cursor->interrupted || (cursor->pc != hotspot_read_place(walk, blob, settings->deopt_handler, blob) &&
                                cursor->pc != hotspot_read_place(walk, blob, settings->deopt_handle_handler, blob)))
        return cursor->pc;
    return hotspot_stack_word(walk, sp + hotspot_read_field(walk, blob, settings->original_pc));
}

SHARED_INLINE void hotspot_push_compiled(struct runtime_walk *walk, uint32_t code_offset)
{
    uint64_t blob = hotspot_step_of(walk)->blob;
    hotspot_push(walk, HOTSPOT_COMPILED, blob,
                 hotspot_read_field(walk, blob, hotspot_settings_of(walk)->compile_id) << 32 | code_offset);
}

#define HOTSPOT_TEXT(a, b, c, d) ((uint32_t)(a) | (uint32_t)(b) << 8 | (uint32_t)(c) << 16 | (uint32_t)(d) << 24)

SHARED_INLINE bool hotspot_is_frameless(uint32_t name)
{
    return name == HOTSPOT_TEXT('v', 't', 'a', 'b') || name == HOTSPOT_TEXT('I', '2', 'C', '/') ||
           name == HOTSPOT_TEXT('I', 'n', 'l', 'i') || name == HOTSPOT_TEXT('M', 'e', 't', 'h') ||
           name == HOTSPOT_TEXT('n', 'a', 't', 'i');
}
