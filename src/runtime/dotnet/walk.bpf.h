/* Steps through managed frames in the kernel. */
#pragma once

#include "runtime/dotnet/step.h"

#define DOTNET_SEEN_SLOTS 8192

/* Roughly, the code that the host has been sent lately: each slot has the last address that fell in it. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, DOTNET_SEEN_SLOTS);
    __type(key, uint32_t);
    __type(value, uint64_t);
} dotnet_seen SEC(".maps");

__noinline int dotnet_step(struct runtime_walk *walk, struct unwind_cursor *cursor)
{
    if (!walk || !cursor)
        return RUNTIME_STEP_NATIVE;
    /* The host reads names from the target, so for new code it should come before the process is gone. */
    uint64_t place = cursor->pc / 64;
    uint32_t slot = (place * 0x9e3779b97f4a7c15ULL >> 32) % DOTNET_SEEN_SLOTS;
    uint64_t *seen = bpf_map_lookup_elem(&dotnet_seen, &slot);
    if (seen && *seen != place) {
        *seen = place;
        walk->urgent = true;
    }
    return dotnet_step_frame(walk, cursor, NULL);
}

#define RUNTIME_STEP dotnet_step
#define RUNTIME_STEPS_IN_GENERATED_CODE
