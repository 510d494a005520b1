/* One step through a frame of the code that HotSpot generates for x86-64. The kernel and the host compile this. */
#pragma once

#include "runtime/hotspot/frame_shape.h"
#include "runtime/hotspot/step_state.h"

enum {
    HOTSPOT_RAX = 0,
    HOTSPOT_RBX = 3,  /* the Method, on the way into the interpreter */
    HOTSPOT_R13 = 13, /* the bytecode pointer; on the way in, the caller's stack pointer */
};

/* Below an interpreted frame's rbp. */
enum {
    HOTSPOT_SENDER_SP_SLOT = 8,
    HOTSPOT_METHOD_SLOT = 24,
    HOTSPOT_LOCALS_SLOT = 56,
    HOTSPOT_BYTECODE_SLOT = 64,
};

/* The stub through which the VM calls Java, around the place to which that call returns. */
enum {
    HOTSPOT_CALL_STUB_BYTES_BEFORE = 160,
    HOTSPOT_CALL_STUB_BYTES_AFTER = 96,
};

/* The same with nothing but the return address, so that rbp stays. */
SHARED_INLINE bool hotspot_return(struct runtime_walk *walk, struct unwind_cursor *cursor, uint64_t top)
{
    uint64_t pc = hotspot_stack_word(walk, top - 8);
    if (!hotspot_is_code(walk, pc))
        return false;
    hotspot_arrive(cursor, pc, top, cursor->registers[ARCH_FRAME_REGISTER]);
    return true;
}

SHARED_INLINE bool hotspot_follows_call(struct runtime_walk *walk, uint64_t address)
{
    if (!hotspot_is_code(walk, address))
        return false;
    if (hotspot_is_interpreter(walk, address) || address == hotspot_settings_of(walk)->call_stub_return)
        return true;
    uint64_t last = hotspot_read_word(walk, address - 8);
    return (last >> 24 & 0xff) == 0xe8 || last >> 40 == 0xd2ff41; /* call offset, or call r10 */
}

/* Slow paths and GC barriers push registers beyond the size that their blob states. Gives the index of the first
 * return address from `start`, or -1. */
HOTSPOT_FUNCTION int hotspot_search(struct runtime_walk *walk, uint64_t start)
{
    for (int i = 0; walk && i < HOTSPOT_MAX_SEARCH_WORDS; i++) {
        if (hotspot_follows_call(walk, hotspot_stack_word(walk, start + (uint64_t)i * 8)))
            return i;
    }
    return -1;
}

HOTSPOT_FUNCTION int hotspot_find_shape(struct runtime_walk *walk, uint64_t pc)
{
    if (!walk)
        return HOTSPOT_WHOLE_FRAME;
    struct hotspot_step *step = hotspot_step_of(walk);
    struct hotspot_code *code = (struct hotspot_code *)step->code;
    if (!runtime_read(walk, pc - offsetof(struct hotspot_code, next), code, sizeof(*code)))
        return HOTSPOT_WHOLE_FRAME;
    return hotspot_shape_at(code, step->frame_bytes);
}

HOTSPOT_FUNCTION int hotspot_leave_shape(struct runtime_walk *walk, struct unwind_cursor *cursor, int shape)
{
    if (!walk || !cursor)
        return false;
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER], frame_bytes = hotspot_step_of(walk)->frame_bytes;
    if (shape == HOTSPOT_NO_FRAME)
        return hotspot_return(walk, cursor, sp + 8);
    if (shape == HOTSPOT_PUSHED_FRAME)
        return hotspot_leave(walk, cursor, sp + 16);
    if (!frame_bytes)
        return false;
    return shape == HOTSPOT_UNSAVED_FRAME ? hotspot_return(walk, cursor, sp + frame_bytes)
                                          : hotspot_leave(walk, cursor, sp + frame_bytes);
}

/* Until a method's frame is linked, its return address moves between the stack and rax to make room for locals. */
SHARED_INLINE bool hotspot_leave_method_entry(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER], fp = cursor->registers[ARCH_FRAME_REGISTER];
    uint64_t pc = hotspot_stack_word(walk, sp);
    if (fp - sp <= 16) {
        pc = hotspot_stack_word(walk, fp + 8);
        fp = hotspot_stack_word(walk, fp);
    } else if (!hotspot_is_code(walk, pc)) {
        pc = cursor->registers[HOTSPOT_RAX];
    }
    if (!hotspot_is_code(walk, pc))
        return false;
    hotspot_push_method(walk, cursor->registers[HOTSPOT_RBX], 0);
    hotspot_arrive(cursor, pc, cursor->registers[HOTSPOT_R13], fp);
    return true;
}

HOTSPOT_FUNCTION int hotspot_step_interpreted(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    if (!walk || !cursor)
        return UNWIND_BAD_FRAME;
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER], fp = hotspot_register(cursor, ARCH_FRAME_REGISTER);
    uint64_t r13 = hotspot_register(cursor, HOTSPOT_R13);
    /* Just after a return from compiled code, r13 and rbx may still be those of some earlier way in or out. */
    if (r13 - sp < HOTSPOT_MAX_FRAME_BYTES && hotspot_leave_method_entry(walk, cursor))
        return UNWIND_CONTINUE;
    /* On the way out r13 has the return address, and rbx the caller's stack pointer. */
    if (hotspot_is_code(walk, r13) && !hotspot_is_interpreter(walk, r13) &&
        cursor->registers[HOTSPOT_RBX] - sp < HOTSPOT_MAX_ARGUMENT_BYTES) {
        hotspot_push(walk, HOTSPOT_INTERPRETER, 0, 0);
        return hotspot_arrive(cursor, r13, cursor->registers[HOTSPOT_RBX], fp);
    }
    uint64_t pc = hotspot_stack_word(walk, fp + 8);
    if (fp - sp >= HOTSPOT_MAX_FRAME_BYTES || !hotspot_is_code(walk, pc)) {
        hotspot_push(walk, HOTSPOT_INTERPRETER, 0, 0);
        return pc ? UNWIND_BAD_FRAME : UNWIND_UNREADABLE_STACK;
    }
    uint64_t method = fp - sp < HOTSPOT_METHOD_SLOT ? hotspot_register(cursor, HOTSPOT_RBX)
                                                    : hotspot_stack_word(walk, fp - HOTSPOT_METHOD_SLOT);
    hotspot_push_method(walk, method, r13 ? r13 : hotspot_stack_word(walk, fp - HOTSPOT_BYTECODE_SLOT));
    /* An adapter may have moved a compiled caller's stack pointer. */
    uint64_t caller_sp = hotspot_stack_word(walk, fp - HOTSPOT_SENDER_SP_SLOT);
    return hotspot_arrive(cursor, pc, MAX(caller_sp, fp + 16), hotspot_stack_word(walk, fp));
}

/* Instructions alone do not show the checks that come before the frame is built, or an entry that is patched. */
SHARED_INLINE bool hotspot_is_before_frame(struct runtime_walk *walk, uint64_t pc, uint64_t code_begin)
{
    enum {
        ENTRY_BARRIER_BYTES = 24
    };
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    uint64_t blob = hotspot_step_of(walk)->blob;
    /* It is negative where there is none. */
    int64_t complete = (int16_t)hotspot_read_field(walk, blob, settings->frame_complete);
    return pc <= hotspot_read_place(walk, blob, settings->verified_entry, code_begin) ||
           (int64_t)(pc - code_begin) + ENTRY_BARRIER_BYTES < complete;
}

HOTSPOT_FUNCTION int hotspot_step_compiled(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    if (!walk || !cursor)
        return UNWIND_BAD_FRAME;
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    const struct hotspot_step *step = hotspot_step_of(walk);
    uint64_t pc = cursor->pc, sp = cursor->registers[ARCH_STACK_REGISTER];
    uint64_t code_begin = hotspot_read_place(walk, step->blob, settings->code_begin, step->blob);
    int shape = HOTSPOT_WHOLE_FRAME;
    if (cursor->interrupted) {
        shape = hotspot_find_shape(walk, pc);
        if (shape == HOTSPOT_WHOLE_FRAME && hotspot_is_before_frame(walk, pc, code_begin))
            shape = HOTSPOT_NO_FRAME;
    }
    hotspot_push_compiled(walk, shape == HOTSPOT_WHOLE_FRAME ? (uint32_t)(hotspot_own_pc(walk, cursor) - code_begin)
                                                             : HOTSPOT_NO_OFFSET);

    /* Method handles' linkers have no frame. */
    if (hotspot_leave_shape(walk, cursor, step->frame_bytes ? shape : HOTSPOT_NO_FRAME))
        return UNWIND_CONTINUE;
    uint64_t top = sp + step->frame_bytes;
    int index = hotspot_search(walk, top);
    return index >= 0 && hotspot_leave(walk, cursor, top + 8 + (uint64_t)index * 8) ? UNWIND_CONTINUE
                                                                                    : UNWIND_BAD_FRAME;
}

/* The ways in from native code link a frame, whose return address .eh_frame has to judge. */
HOTSPOT_FUNCTION int hotspot_step_to_native(struct runtime_walk *walk, struct unwind_cursor *cursor, int shape)
{
    if (!walk || !cursor)
        return UNWIND_BAD_FRAME;
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER], fp = cursor->registers[ARCH_FRAME_REGISTER];
    if (shape == HOTSPOT_NO_FRAME)
        return hotspot_arrive(cursor, hotspot_stack_word(walk, sp), sp + 8, fp);
    uint64_t link = shape == HOTSPOT_PUSHED_FRAME ? sp : fp;
    if (link - sp >= HOTSPOT_MAX_FRAME_BYTES)
        return UNWIND_BAD_FRAME;
    uint64_t pc = hotspot_stack_word(walk, link + 8);
    return pc ? hotspot_arrive(cursor, pc, link + 16, hotspot_stack_word(walk, link)) : UNWIND_UNREADABLE_STACK;
}

/* An adapter takes the return address into rax while it moves the arguments. */
SHARED_INLINE bool hotspot_leave_adapter(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER], on_top = hotspot_stack_word(walk, sp);
    uint64_t pc = hotspot_register(cursor, HOTSPOT_RAX), caller_sp = cursor->registers[HOTSPOT_R13];
    if (!hotspot_is_code(walk, pc) || caller_sp - sp >= HOTSPOT_MAX_ARGUMENT_BYTES ||
        (on_top != pc && hotspot_is_code(walk, on_top)))
        return false;
    hotspot_arrive(cursor, pc, caller_sp, cursor->registers[ARCH_FRAME_REGISTER]);
    return true;
}

/* The barrier at a method's entry pushes a word of ones between its return address and its link. */
SHARED_INLINE bool hotspot_leave_link(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    uint64_t fp = cursor->registers[ARCH_FRAME_REGISTER];
    uint64_t top = hotspot_stack_word(walk, fp + 8) == ~0ULL ? fp + 24 : fp + 16;
    if (!hotspot_return(walk, cursor, top))
        return false;
    cursor->registers[ARCH_FRAME_REGISTER] = hotspot_stack_word(walk, fp);
    return true;
}

HOTSPOT_FUNCTION int hotspot_step_stub(struct runtime_walk *walk, struct unwind_cursor *cursor, uint32_t name)
{
    if (!walk || !cursor)
        return UNWIND_BAD_FRAME;
    int shape = HOTSPOT_WHOLE_FRAME;
    if (cursor->interrupted) {
        if (name == HOTSPOT_TEXT('I', '2', 'C', '/') && hotspot_leave_adapter(walk, cursor))
            return UNWIND_CONTINUE;
        /* Fast JNI getters and the cache flush have native callers and no frame. */
        if (name == HOTSPOT_TEXT('j', 'n', 'i', '_') || name == HOTSPOT_TEXT('f', 'l', 'u', 's'))
            return hotspot_step_to_native(walk, cursor, HOTSPOT_NO_FRAME);
        shape = hotspot_is_frameless(name) ? HOTSPOT_NO_FRAME : hotspot_find_shape(walk, cursor->pc);
    }
    if (name == HOTSPOT_TEXT('u', 'p', 'c', 'a'))
        return hotspot_step_to_native(walk, cursor, shape);
    if (hotspot_leave_shape(walk, cursor, shape))
        return UNWIND_CONTINUE;
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER], fp = hotspot_register(cursor, ARCH_FRAME_REGISTER);
    bool linked = shape == HOTSPOT_WHOLE_FRAME && fp - sp < HOTSPOT_MAX_STUB_FRAME_BYTES;
    if (linked && hotspot_leave_link(walk, cursor))
        return UNWIND_CONTINUE;
    /* The VM's own C++ calls some of the routines too, such as those that fill and copy memory. */
    if (name == HOTSPOT_TEXT('S', 't', 'u', 'b') && (linked || shape != HOTSPOT_WHOLE_FRAME))
        return hotspot_step_to_native(walk, cursor, shape);
    int index = hotspot_search(walk, sp);
    return index >= 0 && hotspot_return(walk, cursor, sp + 8 + (uint64_t)index * 8) ? UNWIND_CONTINUE
                                                                                    : UNWIND_BAD_FRAME;
}
