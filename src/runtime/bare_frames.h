/* Frames of generated code that keep no frame pointer, hold only a few saved registers, and are called from one file.
 * Such code can appear anywhere at any time, and every few frames, so the walk itself steps over it: a runtime's `step`
 * needs its bounds beforehand, and costs a call each time. Shared with BPF code. */
#pragma once

#include "runtime/walk.h"
#include "unwind/call_check.h"

struct bare_frames {
    struct runtime_code callers; /* empty if the program has no such frames */
    uint64_t saved_words;        /* under the return address, at the least, while the code calls anything */
    uint64_t off_switch; /* 0, or the address of a word that is set if the program's code has frame pointers instead */
};

/* A saved register may hold a function's address. Code that cannot be read says nothing against it. */
SHARED_INLINE bool bare_frames_is_return(const struct bare_frames *frames, const struct runtime_walk *walk,
                                         uint64_t address)
{
    uint64_t code;
    return address - frames->callers.start < frames->callers.bytes &&
           (!runtime_read(walk, address - sizeof(code), &code, sizeof(code)) || unwind_follows_call(code));
}

/* The rule for a frame whose code is in no file. It stays RULE_NONE if a frame pointer comes before any return address,
 * as it does where the compiler was told to keep one. In BPF `walk` and `memory` are NULL. */
SHARED_INLINE void bare_frames_find_rule(const struct bare_frames *frames, const struct runtime_walk *walk,
                                         const struct unwind_cursor *cursor, struct unwind_memory *memory,
                                         struct unwind_rule *rule)
{
    const uint64_t max_words = 16;
    const struct runtime_code *callers = &frames->callers;
    uint64_t sp = cursor->registers[ARCH_STACK_REGISTER], frame = cursor->registers[ARCH_FRAME_REGISTER], word;
    if (!callers->bytes || (frames->off_switch && runtime_read(walk, frames->off_switch, &word, sizeof(word)) && word))
        return;
    uint64_t end = sp + 8 * max_words;
    if (frame - sp < 8 * max_words && runtime_read_stack(memory, frame + 8, &word) &&
        word - callers->start < callers->bytes)
        end = frame;
    uint64_t address = cursor->interrupted ? sp : sp + 8 * frames->saved_words;
    for (uint64_t i = 0; i < max_words && address < end && runtime_read_stack(memory, address, &word); i++) {
        address += 8;
        if (bare_frames_is_return(frames, walk, word)) {
            *rule = (struct unwind_rule){.kind = RULE_REGISTER,
                                         .base_register = ARCH_STACK_REGISTER,
                                         .offset = (int32_t)(address - sp),
                                         .return_slot = -1,
                                         .flags = RULE_INFERRED | RULE_SCANNED};
            return;
        }
    }
}
