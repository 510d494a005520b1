/* One step through a frame of the code that HotSpot generates for arm64. The kernel and the host compile this. */
#pragma once

#include "runtime/hotspot/frame_scan.h"
#include "runtime/hotspot/step_state.h"

enum {
    HOTSPOT_X9 = 9,   /* the caller's stack pointer, on the way out of the interpreter */
    HOTSPOT_X12 = 12, /* the Method */
    HOTSPOT_X20 = 20, /* takes over from x9 */
    HOTSPOT_X22 = 22, /* the bytecode pointer */
    HOTSPOT_LR = 30,
};

/* Below an interpreted frame's x29. */
enum {
    HOTSPOT_SENDER_SP_SLOT = 8,
    HOTSPOT_METHOD_SLOT = 24,
    HOTSPOT_LOCALS_SLOT = 64,
    HOTSPOT_BYTECODE_SLOT = 72,
};

/* The stub through which the VM calls Java, around the place to which that call returns. */
enum {
    HOTSPOT_CALL_STUB_BYTES_BEFORE = 164,
    HOTSPOT_CALL_STUB_BYTES_AFTER = 144,
};

/* A shape is an enum hotspot_record, whose offset stays in the scan. */
enum {
    HOTSPOT_WHOLE_FRAME = HOTSPOT_RECORD_ON_TOP
};

_Static_assert(sizeof(struct hotspot_scan) <= sizeof(((struct hotspot_step *)0)->code), "it is kept there");

SHARED_INLINE struct hotspot_scan *hotspot_scan_of(struct runtime_walk *walk)
{
    return (struct hotspot_scan *)hotspot_step_of(walk)->code;
}

SHARED_INLINE uint64_t hotspot_link_register(const struct unwind_cursor *cursor)
{
    return hotspot_register(cursor, HOTSPOT_LR) & ARCH_CODE_ADDRESS_MASK;
}

SHARED_INLINE uint64_t hotspot_sender_sp(const struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    return hotspot_register(cursor, hotspot_settings_of(walk)->sender_sp_register % ARCH_REGISTER_COUNT);
}

SHARED_INLINE uint64_t hotspot_return_address(struct runtime_walk *walk, uint64_t record)
{
    return hotspot_stack_word(walk, record + 8) & ARCH_CODE_ADDRESS_MASK;
}

/* Begins a scan. What cannot be read is zeros, which end it. */
SHARED_INLINE void hotspot_read_around(struct runtime_walk *walk, uint64_t pc)
{
    struct hotspot_scan *scan = hotspot_scan_of(walk);
    *scan = (struct hotspot_scan){0};
    runtime_read(walk, pc - HOTSPOT_SCAN_BEHIND * sizeof(*scan->code), scan->code, sizeof(scan->code));
}

HOTSPOT_FUNCTION int hotspot_scan_next(struct runtime_walk *walk, uint64_t index)
{
    if (!walk)
        return false;
    struct hotspot_scan *scan = hotspot_scan_of(walk);
    if (index < HOTSPOT_SCAN_AHEAD && hotspot_scan_instruction(scan, scan->code[HOTSPOT_SCAN_BEHIND + index]))
        return true;
    hotspot_scan_finish(scan);
    return false;
}

/* Inlined, since older kernels allow few nested calls. */
SHARED_INLINE int hotspot_scan_ahead(struct runtime_walk *walk)
{
    for (uint64_t i = 0; i <= HOTSPOT_SCAN_AHEAD && hotspot_scan_next(walk, i);)
        i++;
    return hotspot_scan_of(walk)->record;
}

SHARED_INLINE int hotspot_find_shape(struct runtime_walk *walk, uint64_t pc)
{
    hotspot_read_around(walk, pc);
    return hotspot_scan_ahead(walk);
}

/* A caller's frame is whole, but around a call into the VM, which goes through a register, it has pushed more. */
SHARED_INLINE int hotspot_shape_of(struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    hotspot_read_around(walk, cursor->pc);
    bool needs_scan =
        cursor->interrupted || hotspot_calls_register(hotspot_scan_of(walk)->code[HOTSPOT_SCAN_BEHIND - 1]);
    hotspot_scan_of(walk)->has_called = !cursor->interrupted;
    return needs_scan ? hotspot_scan_ahead(walk) : HOTSPOT_WHOLE_FRAME;
}

/* To a caller in any code. A whole frame is taken to be linked. */
HOTSPOT_FUNCTION int hotspot_step_to_native(struct runtime_walk *walk, struct unwind_cursor *cursor, int shape)
{
    if (!walk || !cursor)
        return UNWIND_BAD_FRAME;
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER], fp = cursor->registers[ARCH_FRAME_REGISTER];
    uint64_t place = sp + (uint64_t)(int64_t)hotspot_scan_of(walk)->offset;
    if (shape == HOTSPOT_RECORD_IN_REGISTERS) {
        uint64_t pc = hotspot_link_register(cursor);
        return pc ? hotspot_arrive(cursor, pc, place, fp) : UNWIND_BAD_FRAME;
    }
    uint64_t record = shape == HOTSPOT_RECORD_ABOVE_SP ? place : fp;
    if (record - sp >= HOTSPOT_MAX_FRAME_BYTES)
        return UNWIND_BAD_FRAME;
    uint64_t pc = hotspot_return_address(walk, record);
    return pc ? hotspot_arrive(cursor, pc, record + 16, hotspot_stack_word(walk, record)) : UNWIND_UNREADABLE_STACK;
}

SHARED_INLINE int hotspot_step_to_java(struct runtime_walk *walk, struct unwind_cursor *cursor, int shape)
{
    int status = hotspot_step_to_native(walk, cursor, shape);
    return status == UNWIND_CONTINUE && !hotspot_is_code(walk, cursor->pc) ? UNWIND_BAD_FRAME : status;
}

SHARED_INLINE int hotspot_step_frameless(struct runtime_walk *walk, struct unwind_cursor *cursor, uint64_t caller_sp)
{
    uint64_t pc = hotspot_link_register(cursor);
    return hotspot_is_code(walk, pc) ? hotspot_arrive(cursor, pc, caller_sp, cursor->registers[ARCH_FRAME_REGISTER])
                                     : UNWIND_BAD_FRAME;
}

SHARED_INLINE bool hotspot_leave_sized(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    uint64_t bottom = cursor->registers[ARCH_STACK_REGISTER] + (uint64_t)(int64_t)hotspot_scan_of(walk)->offset;
    uint64_t frame_bytes = hotspot_step_of(walk)->frame_bytes;
    return frame_bytes && hotspot_leave(walk, cursor, bottom + frame_bytes);
}

/* The registers alone would not tell, since they keep what an earlier way in left there. */
SHARED_INLINE bool hotspot_is_entering(struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    enum {
        MAX_BYTES_TO_A_WHOLE_FRAME = 256
    };
    uint64_t entry =
        hotspot_read_field(walk, hotspot_register(cursor, HOTSPOT_X12), hotspot_settings_of(walk)->interpreter_entry);
    return cursor->pc - entry < MAX_BYTES_TO_A_WHOLE_FRAME &&
           hotspot_sender_sp(walk, cursor) - cursor->registers[ARCH_STACK_REGISTER] < HOTSPOT_MAX_FRAME_BYTES;
}

SHARED_INLINE int hotspot_leave_method_entry(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    uint64_t method = cursor->registers[HOTSPOT_X12], fp = cursor->registers[ARCH_FRAME_REGISTER];
    uint64_t caller_sp = hotspot_sender_sp(walk, cursor);
    hotspot_push_method(walk, method, 0);
    /* The method and the record are stored before x29 is set. */
    if (fp - cursor->registers[ARCH_STACK_REGISTER] < HOTSPOT_MAX_FRAME_BYTES &&
        hotspot_stack_word(walk, fp - HOTSPOT_METHOD_SLOT) == method &&
        hotspot_return_address(walk, fp) == hotspot_link_register(cursor))
        cursor->registers[ARCH_FRAME_REGISTER] = hotspot_stack_word(walk, fp);
    return hotspot_step_frameless(walk, cursor, caller_sp);
}

SHARED_INLINE int hotspot_leave_method_exit(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    const uint32_t takes_over = 0xaa0903f4, *next = hotspot_scan_of(walk)->code + HOTSPOT_SCAN_BEHIND; /* mov x20, x9 */
    bool is_early = next[0] == takes_over || next[1] == takes_over;
    hotspot_push(walk, HOTSPOT_INTERPRETER, 0, 0);
    return hotspot_step_frameless(walk, cursor, cursor->registers[is_early ? HOTSPOT_X9 : HOTSPOT_X20]);
}

HOTSPOT_FUNCTION int hotspot_step_interpreted(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    if (!walk || !cursor)
        return UNWIND_BAD_FRAME;
    if (cursor->interrupted && cursor->known >> HOTSPOT_X12 & 1) {
        if (hotspot_is_entering(walk, cursor))
            return hotspot_leave_method_entry(walk, cursor);
        hotspot_read_around(walk, cursor->pc);
        if (hotspot_has_loaded_record(hotspot_scan_of(walk)))
            return hotspot_leave_method_exit(walk, cursor);
    }
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER], fp = hotspot_register(cursor, ARCH_FRAME_REGISTER);
    uint64_t pc = hotspot_return_address(walk, fp);
    if (fp - sp >= HOTSPOT_MAX_FRAME_BYTES || !hotspot_is_code(walk, pc)) {
        hotspot_push(walk, HOTSPOT_INTERPRETER, 0, 0);
        return pc ? UNWIND_BAD_FRAME : UNWIND_UNREADABLE_STACK;
    }
    /* An adapter may have moved a compiled caller's stack pointer. */
    uint64_t caller_sp = hotspot_stack_word(walk, fp - HOTSPOT_SENDER_SP_SLOT);
    hotspot_push_method(walk, hotspot_stack_word(walk, fp - HOTSPOT_METHOD_SLOT),
                        hotspot_register(cursor, HOTSPOT_X22) ?: hotspot_stack_word(walk, fp - HOTSPOT_BYTECODE_SLOT));
    return hotspot_arrive(cursor, pc, caller_sp, hotspot_stack_word(walk, fp));
}

HOTSPOT_FUNCTION int hotspot_step_compiled(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    if (!walk || !cursor)
        return UNWIND_BAD_FRAME;
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    const struct hotspot_step *step = hotspot_step_of(walk);
    uint64_t code_begin = hotspot_read_place(walk, step->blob, settings->code_begin, step->blob);
    int shape = hotspot_shape_of(walk, cursor);
    /* The checks before the entry end in jumps, and method handles' linkers have no frame. */
    bool is_frameless = cursor->interrupted && shape == HOTSPOT_WHOLE_FRAME &&
                        (!step->frame_bytes ||
                         cursor->pc <= hotspot_read_place(walk, step->blob, settings->verified_entry, code_begin));
    bool is_whole = !cursor->interrupted || (shape != HOTSPOT_RECORD_IN_REGISTERS && !is_frameless);
    hotspot_push_compiled(walk, is_whole ? (uint32_t)(hotspot_own_pc(walk, cursor) - code_begin) : HOTSPOT_NO_OFFSET);
    if (is_frameless)
        return hotspot_step_frameless(walk, cursor, cursor->registers[ARCH_STACK_REGISTER]);
    /* Native code without unwind data leaves sp too low, but its caller is a wrapper, which links its frame. */
    if (shape != HOTSPOT_WHOLE_FRAME || cursor->guessed)
        return hotspot_step_to_java(walk, cursor, shape);
    return hotspot_leave_sized(walk, cursor) ? UNWIND_CONTINUE : UNWIND_BAD_FRAME;
}

/* An adapter into the interpreter makes checks that may jump away, notes its caller's stack pointer, and then makes
 * room for the arguments. Those who call the other kind do not depend on it. */
SHARED_INLINE uint64_t hotspot_sp_before_adapter(struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER], noted = hotspot_sender_sp(walk, cursor);
    const struct hotspot_scan *scan = hotspot_scan_of(walk);
    bool has_noted = scan->record == HOTSPOT_WHOLE_FRAME && !scan->copies_sp && !scan->jumps;
    return has_noted && noted - sp < HOTSPOT_MAX_ARGUMENT_BYTES ? noted : sp;
}

/* A routine that has linked a frame has its own x30 there, unless it has since called another or used the register. */
SHARED_INLINE bool hotspot_is_leaf_routine(struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    uint64_t pc = hotspot_link_register(cursor), blob = 0;
    return hotspot_is_code(walk, pc) && hotspot_return_address(walk, cursor->registers[ARCH_FRAME_REGISTER]) != pc &&
           (hotspot_find_blob(walk, pc, &blob) != HOTSPOT_FOUND || blob != hotspot_step_of(walk)->blob);
}

HOTSPOT_FUNCTION int hotspot_step_stub(struct runtime_walk *walk, struct unwind_cursor *cursor, uint32_t name)
{
    if (!walk || !cursor)
        return UNWIND_BAD_FRAME;
    int shape = hotspot_shape_of(walk, cursor);
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER];
    if (cursor->interrupted) {
        if (hotspot_is_frameless(name))
            return hotspot_step_frameless(
                walk, cursor, name == HOTSPOT_TEXT('I', '2', 'C', '/') ? hotspot_sp_before_adapter(walk, cursor) : sp);
        /* Fast JNI getters have native callers and no frame. */
        if (name == HOTSPOT_TEXT('j', 'n', 'i', '_'))
            return hotspot_arrive(cursor, hotspot_link_register(cursor), sp, cursor->registers[ARCH_FRAME_REGISTER]);
        if (shape == HOTSPOT_WHOLE_FRAME && !hotspot_step_of(walk)->frame_bytes &&
            hotspot_is_leaf_routine(walk, cursor))
            return hotspot_step_frameless(walk, cursor, sp + (uint64_t)(int64_t)hotspot_scan_of(walk)->offset);
    }
    /* The VM's own C++ calls some of the routines too, such as those that fill and copy memory. */
    if (name == HOTSPOT_TEXT('u', 'p', 'c', 'a') || name == HOTSPOT_TEXT('S', 't', 'u', 'b'))
        return hotspot_step_to_native(walk, cursor, shape);
    if (shape == HOTSPOT_WHOLE_FRAME && hotspot_leave_sized(walk, cursor))
        return UNWIND_CONTINUE;
    return hotspot_step_to_java(walk, cursor, shape);
}
