/* Steps through V8's frames in the kernel, while its heap is what the sample saw. */
#pragma once

#include "runtime/v8/step.h"

#define V8_SEEN_SLOTS 16384
#define V8_SEEN_CODE_SHIFT 9

/* Roughly, the functions and stretches of code that the host has been sent lately. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, V8_SEEN_SLOTS / 2);
    __type(key, uint32_t);
    __type(value, uint32_t[2]);
} v8_seen SEC(".maps");

/* Only the target has the names and lines, so for anything new the host should come before it is gone. */
__noinline int v8_note(struct runtime_walk *walk, uint64_t key)
{
    if (!walk)
        return 0;
    uint64_t hash = v8_mix(walk->profile, key);
    uint32_t slot = (hash >> 32) % (V8_SEEN_SLOTS / 2), tag = (uint32_t)hash;
    uint32_t *seen = bpf_map_lookup_elem(&v8_seen, &slot);
    if (seen && seen[0] != tag && seen[1] != tag) {
        seen[1] = seen[0];
        seen[0] = tag;
        walk->urgent = true;
    }
    return 0;
}

__noinline int v8_note_frame(struct runtime_walk *walk, uint64_t word, uint64_t address)
{
    if (!walk || word > RUNTIME_MAX_WORDS - 2)
        return 0;
    const struct v8_frame *frame = (const struct v8_frame *)&walk->words[word];
    if (frame->cookie) {
        v8_note(walk, (uint64_t)frame->cookie << 40 ^ frame->address);
        v8_note(walk, address >> V8_SEEN_CODE_SHIFT);
    }
    return 0;
}

/* The walk calls for a frame without a rule. From there V8's frames follow each other, up to an entry from C++. */
SHARED_INLINE int v8_step(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    if (v8_step_of(walk)->may_leave)
        return RUNTIME_STEP_NATIVE;
    uint64_t word = walk->word_count, address = unwind_cursor_address(cursor);
    int status = v8_step_frame(walk, cursor);
    if (walk->word_count != word)
        v8_note_frame(walk, word, address);
    return status;
}

#define RUNTIME_STEP v8_step
