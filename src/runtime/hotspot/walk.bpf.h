/* Steps through Java frames in the kernel, while the code is what the sample saw. */
#pragma once

#include "runtime/hotspot/step.h"

#define HOTSPOT_SEEN_SLOTS 16384

/* Roughly, the frames that the host has been sent lately: each slot has the last hash that fell in it. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, HOTSPOT_SEEN_SLOTS);
    __type(key, uint32_t);
    __type(value, uint64_t);
} hotspot_seen SEC(".maps");

/* The host reads names from the target, so for a new frame it should come before the code or its process is gone. */
__noinline int hotspot_note_frame(struct runtime_walk *walk, uint64_t word)
{
    if (!walk || word > RUNTIME_MAX_WORDS - 2)
        return 0;
    uint64_t hash =
        hotspot_mix(hotspot_mix(walk->profile, walk->words[word] & HOTSPOT_ADDRESS_MASK), walk->words[word + 1]);
    uint32_t slot = hash % HOTSPOT_SEEN_SLOTS;
    uint64_t *seen = bpf_map_lookup_elem(&hotspot_seen, &slot);
    if (seen && *seen != hash) {
        *seen = hash;
        walk->urgent = true;
    }
    return 0;
}

/* Inlined, since older kernels allow only eight nested calls and the steps below need two. */
SHARED_INLINE int hotspot_step(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    uint64_t word = walk->word_count;
    int status = hotspot_step_frame(walk, cursor);
    if (walk->word_count != word)
        hotspot_note_frame(walk, word);
    return status;
}

#define RUNTIME_STEP hotspot_step
