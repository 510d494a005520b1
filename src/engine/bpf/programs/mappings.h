/* Finds an address among the mappings that the host has loaded for the sample's program. */
#pragma once

#include "engine/bpf/programs/common_maps.h"

/* The loader sizes it from the memory budget. Entries cost memory only while they exist. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, struct program_key);
    __type(value, struct mapping_part);
} mapping_parts SEC(".maps");

/* Sets scratch->mapping. */
__noinline int find_mapping(struct scratch *scratch, uint64_t address)
{
    if (!scratch)
        return false;
    struct program_key key = scratch->sample.head.program;
    struct mapping_part *part = NULL;
    for (uint32_t index = 0; index < MAX_MAPPING_PARTS; index++) {
        key.part = index;
        part = bpf_map_lookup_elem(&mapping_parts, &key);
        if (!part || address < part->limit)
            break;
    }
    if (!part)
        return false;
    uint64_t index = 0;
    for (uint64_t step = MAPPINGS_PER_PART / 2; step; step /= 2) {
        int64_t distance = (int64_t)(part->mappings[(index | step) % MAPPINGS_PER_PART].start - address - 1);
        keep_check(distance);
        index |= (uint64_t)(distance >> 63) & step;
        keep_check(index); /* Linux 6.1 loses its bounds here, so the remainders must stay */
    }
    scratch->mapping = part->mappings[index % MAPPINGS_PER_PART];
    return address - scratch->mapping.start < scratch->mapping.size;
}
