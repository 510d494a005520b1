/* Reads the current thread's Python frames in the kernel, while they are what the sample saw. */
#pragma once

#include "runtime/python/chain.h"

#define PYTHON_SEEN_WORDS 8192
#define PYTHON_SEEN_BITS 48
#define PYTHON_SEEN_EPOCH_SHIFT 36 /* about a minute */

/* Roughly, the code objects that the host has been sent lately. Each word is an epoch above a set of bits. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PYTHON_SEEN_WORDS);
    __type(key, uint32_t);
    __type(value, uint64_t);
} python_seen SEC(".maps");

/* The host reads a name from the target, so for a new one it should come before the code or its process is gone. */
__noinline int python_note_code(struct runtime_walk *walk, uint64_t first_word, uint64_t epoch)
{
    if (!walk || first_word > RUNTIME_MAX_WORDS - 2)
        return 0;
    uint64_t hash = python_mix(python_settings_of(walk)->serial, walk->words[first_word + 1] & ~0ULL << 32);
    uint32_t index = (hash >> 32) % PYTHON_SEEN_WORDS;
    uint64_t *seen = bpf_map_lookup_elem(&python_seen, &index);
    if (!seen)
        return 0;
    uint64_t bits = *seen >> PYTHON_SEEN_BITS == epoch ? *seen : epoch << PYTHON_SEEN_BITS;
    uint64_t bit = 1ULL << (uint32_t)(hash >> 16) % PYTHON_SEEN_BITS;
    if (!(bits & bit)) {
        *seen = bits | bit;
        walk->urgent = true;
    }
    return 0;
}

__noinline int python_search(struct runtime_walk *walk)
{
    return walk && python_search_step(walk);
}

__noinline int python_add_frame(struct runtime_walk *walk)
{
    return walk && python_frame_step(walk);
}

struct python_loop {
    struct runtime_walk *walk;
    uint64_t epoch;
};

static long python_search_loop(uint32_t index UNUSED, struct python_loop *loop)
{
    return python_search(loop->walk) ? 0 : 1;
}

static long python_frame_loop(uint32_t index UNUSED, struct python_loop *loop)
{
    uint64_t first_word = loop->walk->word_count;
    int goes_on = python_add_frame(loop->walk);
    if (loop->walk->word_count != first_word)
        python_note_code(loop->walk, first_word, loop->epoch);
    return goes_on ? 0 : 1;
}

__noinline int python_begin(struct runtime_walk *walk)
{
    if (!walk || !walk->thread_pointer)
        return 0;
    struct python_loop loop = {walk, (uint16_t)(bpf_ktime_get_ns() >> PYTHON_SEEN_EPOCH_SHIFT)};
    struct python_chain *chain = python_chain_of(walk);
    if (!walk->thread_hint || !python_enter_thread(walk, walk->thread_hint)) {
        python_start_search(walk);
        bpf_loop(PYTHON_MAX_SEARCH_STEPS, python_search_loop, &loop, 0);
        walk->thread_hint = chain->frame ? chain->thread : 0;
    }
    if (chain->frame)
        bpf_loop(PYTHON_MAX_FRAMES, python_frame_loop, &loop, 0);
    python_finish_chain(walk);
    return 0;
}
