/* What is at an address of the VM right now. Shared with BPF code, so that the host can tell if that has changed. */
#pragma once

#include "runtime/hotspot/settings.h"

#ifdef __bpf__
#define HOTSPOT_MAX_SEGMENT_HOPS 24
#else
#define HOTSPOT_MAX_SEGMENT_HOPS 4096
#endif

enum hotspot_lookup {
    HOTSPOT_FOUND,
    HOTSPOT_FREE_CODE,
    HOTSPOT_TOO_FAR,
};

/* Each byte of a heap's segment map says how far to go back towards the start of its block. */
SHARED_INLINE enum hotspot_lookup hotspot_find_blob(struct runtime_walk *walk, uint64_t address, uint64_t *blob)
{
    enum {
        FREE_SEGMENT = 0xff
    };
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    uint64_t start = 0, map = 0;
    for (int i = 0; i < HOTSPOT_MAX_HEAPS; i++) {
        if (address - settings->heaps[i].start < settings->heaps[i].bytes) {
            start = settings->heaps[i].start;
            map = settings->heaps[i].segment_map;
            break;
        }
    }
    uint32_t shift = settings->segment_shift % 64;
    uint64_t segment = (address - start) >> shift;
    for (int hops = 0; hops < HOTSPOT_MAX_SEGMENT_HOPS; hops++) {
        uint8_t *hop = (uint8_t *)walk->buffer;
        if (!runtime_read(walk, map + segment, hop, 1) || *hop == FREE_SEGMENT)
            return HOTSPOT_FREE_CODE;
        if (!*hop) {
            *blob = start + (segment << shift) + settings->block_header_bytes;
            return HOTSPOT_FOUND;
        }
        segment -= *hop;
    }
    return HOTSPOT_TOO_FAR;
}

SHARED_INLINE bool hotspot_is_nmethod(struct runtime_walk *walk, uint64_t blob)
{
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    return hotspot_read_field(walk, blob, settings->blob_header_bytes) == settings->nmethod_bytes;
}

SHARED_INLINE uint64_t hotspot_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

/* A Symbol begins with a count of references, a random number, its length and its first two bytes. */
SHARED_INLINE uint64_t hotspot_mix_symbol(struct runtime_walk *walk, uint64_t hash, uint64_t symbol)
{
    return hotspot_mix(hotspot_mix(hash, symbol), hotspot_read_word(walk, symbol) >> 16);
}

SHARED_INLINE uint64_t hotspot_pool_symbol(struct runtime_walk *walk, uint64_t pool, uint64_t index)
{
    return hotspot_read_word(walk, pool + hotspot_settings_of(walk)->pool_bytes + index * 8);
}

SHARED_INLINE uint64_t hotspot_class_symbol(struct runtime_walk *walk, uint64_t pool)
{
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    return hotspot_read_field(walk, hotspot_read_field(walk, pool, settings->pool_holder), settings->class_name);
}

/* A class that takes an unloaded one's place often has the same shape, so only the names can tell them apart. */
SHARED_INLINE uint32_t hotspot_fingerprint(struct runtime_walk *walk, uint64_t method)
{
    const struct hotspot_settings *settings = hotspot_settings_of(walk);
    uint64_t body = hotspot_read_field(walk, method, settings->const_method);
    uint64_t pool = hotspot_read_field(walk, body, settings->constants);
    uint64_t hash = hotspot_mix(body, hotspot_read_field(walk, body, settings->code_size));
    hash = hotspot_mix_symbol(walk, hash, hotspot_class_symbol(walk, pool));
    uint64_t name = hotspot_pool_symbol(walk, pool, hotspot_read_field(walk, body, settings->name_index));
    return (uint32_t)hotspot_mix_symbol(walk, hash, name);
}
