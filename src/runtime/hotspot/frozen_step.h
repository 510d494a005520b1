/*
 * The callers of a virtual thread that has been resumed
 *
 * The VM copies back only the innermost frames. The last of those returns to a barrier, and the rest stay frozen in the
 * heap, as chunks.c describes:
 *
 *   stack   ... | barrier | arguments | ContinuationEntry | rbp | return address into Continuation.run
 *   heap    Continuation.tail -> StackChunk -> its parent
 *
 * They change with each return, so only the kernel, or the host for a blocked thread, can read them. The cursor rests
 * at the barrier meanwhile. So wherever this gives up, the barrier is the next frame, and the host cuts the stack
 * there.
 */
#pragma once

#include "runtime/hotspot/step_x86_64.h"

HOTSPOT_FUNCTION int hotspot_enter_blob(struct runtime_walk *walk, uint64_t address);

#define HOTSPOT_ZGC_COLOUR_SHIFT 12
#define HOTSPOT_UNREADABLE_OBJECT 8

/* In a ContinuationEntry. */
enum {
    HOTSPOT_ENTRY_CONTINUATION = 16,
    HOTSPOT_ENTRY_FLAGS = 32, /* 1 for a virtual thread, and above that the words of arguments */
    HOTSPOT_ENTRY_LEAST_BYTES = 56,
};

/* It shares the place of the instructions, which only an interrupted frame needs. */
struct __attribute__((may_alias)) hotspot_frozen {
    uint64_t chunk;
    uint64_t sp;
    uint64_t own_sp;
    uint64_t end;
    uint64_t yield_pc;
};

SHARED_INLINE struct hotspot_frozen *hotspot_frozen_of(struct runtime_walk *walk)
{
    return (struct hotspot_frozen *)hotspot_step_of(walk)->code;
}

/* While the VM freezes a thread, its frames are in both places. The first of those is the walk's second Java frame. */
SHARED_INLINE void hotspot_note_yield(struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    if (walk->word_count == RUNTIME_STEP_WORDS && !hotspot_step_of(walk)->continuation_entry)
        hotspot_frozen_of(walk)->yield_pc = walk->depth > 1 ? cursor->pc : 0;
}

/* As zgc.c describes. An object whose reference lacks the good colour may have moved, so it is given as unreadable. */
SHARED_INLINE uint64_t hotspot_uncolour(struct runtime_walk *walk, uint64_t reference, uint64_t good_mask_address)
{
    uint64_t colour = (reference & hotspot_read_word(walk, good_mask_address)) >> HOTSPOT_ZGC_COLOUR_SHIFT & 0xf;
    if (reference >> (HOTSPOT_ZGC_COLOUR_SHIFT + 4) == 0)
        return 0;
    return colour ? (reference >> (HOTSPOT_ZGC_COLOUR_SHIFT + 1)) / colour & ~(uint64_t)7 : HOTSPOT_UNREADABLE_OBJECT;
}

/* Opens the chunk that a field refers to. False if there is none. */
HOTSPOT_FUNCTION int hotspot_open_chunk(struct runtime_walk *walk, uint64_t field)
{
    if (!walk)
        return false;
    const struct hotspot_chunk_layout *layout = &hotspot_settings_of(walk)->chunks;
    struct hotspot_frozen *frozen = hotspot_frozen_of(walk);
    uint64_t reference = hotspot_read_field(walk, field, (struct hotspot_field){0, layout->reference_bytes});
    if (layout->zgc_good_mask_address)
        reference = hotspot_uncolour(walk, reference, layout->zgc_good_mask_address);
    uint64_t chunk = layout->reference_base + (reference << layout->reference_shift % 32);
    /* A collector that moves objects while the program runs leaves the new address in the old header. */
    uint64_t header = hotspot_read_word(walk, chunk);
    frozen->chunk = chunk = header % 4 == 3 ? header - 3 : chunk;
    uint64_t bottom = (uint32_t)hotspot_read_word(walk, chunk + layout->bottom);
    if (layout->arguments)
        bottom -= (uint32_t)hotspot_read_word(walk, chunk + layout->arguments);
    frozen->sp = frozen->own_sp =
        chunk + layout->stack + 8 * (uint64_t)(uint32_t)hotspot_read_word(walk, chunk + layout->sp);
    /* One that cannot be read must not pass for empty, or its frames would be missing without a mark. */
    frozen->end = chunk + layout->stack + 8 * (bottom ?: 1);
    return reference != 0;
}

HOTSPOT_FUNCTION int hotspot_find_entry(struct runtime_walk *walk, uint64_t sp)
{
    for (uint64_t words = 0; walk && words < 32; words += 2) {
        uint64_t entry = sp + 8 * words, flags = hotspot_read_word(walk, entry + HOTSPOT_ENTRY_FLAGS);
        if ((uint32_t)flags == 1 && words - (flags >> 32) <= 1) {
            hotspot_step_of(walk)->continuation_entry = entry;
            return true;
        }
    }
    return false;
}

HOTSPOT_FUNCTION int hotspot_push_frozen(struct runtime_walk *walk)
{
    if (!walk)
        return false;
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    const struct hotspot_step *step = hotspot_step_of(walk);
    struct hotspot_frozen *frozen = hotspot_frozen_of(walk);
    uint64_t pc = hotspot_read_word(walk, frozen->sp - 8), link = frozen->sp - 16;
    if (hotspot_is_interpreter(walk, pc)) {
        uint64_t fp = link + 8 * hotspot_read_word(walk, link);
        if (fp <= frozen->sp || fp >= frozen->end + HOTSPOT_MAX_ARGUMENT_BYTES)
            return false;
        bool is_last = fp + 8 * (hotspot_read_word(walk, fp - HOTSPOT_LOCALS_SLOT) + 1) >= frozen->end;
        frozen->own_sp = fp + 8 * hotspot_read_word(walk, fp - HOTSPOT_SENDER_SP_SLOT);
        frozen->sp = is_last ? frozen->end : fp + 16;
        uint64_t method = hotspot_read_word(walk, fp - HOTSPOT_METHOD_SLOT);
        hotspot_push_method(walk, method, hotspot_read_word(walk, fp - HOTSPOT_BYTECODE_SLOT));
        return true;
    }
    if (!hotspot_is_code(walk, pc) || hotspot_enter_blob(walk, pc - 1) != HOTSPOT_FOUND || !step->frame_bytes ||
        !hotspot_is_nmethod(walk, step->blob))
        return false;
    if (pc == hotspot_read_place(walk, step->blob, settings->deopt_handler, step->blob))
        pc = hotspot_read_word(walk, frozen->own_sp + hotspot_read_field(walk, step->blob, settings->original_pc));
    hotspot_push_compiled(walk,
                          (uint32_t)(pc - hotspot_read_place(walk, step->blob, settings->code_begin, step->blob)));
    uint64_t top = frozen->own_sp + step->frame_bytes;
    frozen->sp = frozen->own_sp = top + 16 >= frozen->end ? frozen->end : top;
    return true;
}

HOTSPOT_FUNCTION int hotspot_begin_frozen(struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    if (!walk || !cursor)
        return false;
    const struct hotspot_step *step = hotspot_step_of(walk);
    const struct hotspot_frozen *frozen = hotspot_frozen_of(walk);
    uint8_t tail = hotspot_settings_of(walk)->chunks.tail;
#ifndef __bpf__
    if (!step->memory->live)
        return false;
#endif
    return tail && !cursor->interrupted && !hotspot_follows_call(walk, cursor->pc) &&
           hotspot_find_entry(walk, cursor->registers[ARCH_STACK_REGISTER]) &&
           hotspot_open_chunk(walk,
                              hotspot_read_word(walk, step->continuation_entry + HOTSPOT_ENTRY_CONTINUATION) + tail) &&
           (frozen->sp >= frozen->end || hotspot_read_word(walk, frozen->sp - 8) != frozen->yield_pc);
}

/* For a cursor in a stub. Returns whether that is the barrier, and it has added a frame in its place. */
HOTSPOT_FUNCTION int hotspot_step_frozen(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    if (!walk || !cursor)
        return false;
    struct hotspot_step *step = hotspot_step_of(walk);
    const struct hotspot_frozen *frozen = hotspot_frozen_of(walk);
    uint64_t frame_bytes = step->frame_bytes;
    if (step->continuation_entry || hotspot_begin_frozen(walk, cursor)) {
        if (frozen->sp < frozen->end ||
            hotspot_open_chunk(walk, frozen->chunk + hotspot_settings_of(walk)->chunks.parent)) {
            if (hotspot_push_frozen(walk))
                return true;
        } else {
            uint64_t start = step->continuation_entry + HOTSPOT_ENTRY_LEAST_BYTES;
            int index = hotspot_search(walk, start);
            if (index >= 0 && hotspot_leave(walk, cursor, start + 8 + (uint64_t)index * 8)) {
                hotspot_push(walk, HOTSPOT_CONTINUATION_ENTRY, 0, 0);
                step->continuation_entry = 0;
                return true;
            }
        }
    }
    step->continuation_entry = 0;
    step->frame_bytes = frame_bytes;
    return false;
}
