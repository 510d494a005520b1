/* Reads the current thread's Python frames in the kernel, while they are what the sample saw. */
#pragma once

#include "runtime/python/chain.h"

#define PYTHON_SEEN_WORDS 8192
#define PYTHON_SEEN_BITS 48
#define PYTHON_SEEN_EPOCH_SHIFT 36 /* about a minute */

/* A thread's hint is its state or, with this bit, the time at which a search found none. A search cannot be preempted,
 * so for a while after a miss it covers only the head of the list, where new states go. */
#define PYTHON_HINT_MISS 1
#define PYTHON_MISS_NS 1000000000ULL
#define PYTHON_NEWEST_STATES 256

/* Roughly, the code objects that the host has been sent lately. Each word is an epoch above a set of bits. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, PYTHON_SEEN_WORDS);
    __type(key, uint32_t);
    __type(value, uint64_t);
} python_seen SEC(".maps");

/* Whether this is the first time. */
__noinline int python_mark_seen(uint64_t hash, uint64_t epoch)
{
    uint32_t index = (hash >> 32) % PYTHON_SEEN_WORDS;
    uint64_t *seen = bpf_map_lookup_elem(&python_seen, &index);
    if (!seen)
        return false;
    uint64_t bits = *seen >> PYTHON_SEEN_BITS == epoch ? *seen : epoch << PYTHON_SEEN_BITS;
    uint64_t bit = 1ULL << (uint32_t)(hash >> 16) % PYTHON_SEEN_BITS;
    if (bits & bit)
        return false;
    *seen = bits | bit;
    return true;
}

/* Only a string of ASCII that fits. Its length vouches for its being a string at all. */
static __always_inline bool python_copy_string(const struct runtime_walk *walk, uint64_t string, char *text,
                                               uint32_t text_bytes)
{
    const uint64_t plain = PYTHON_STRING_COMPACT | PYTHON_STRING_ASCII;
    const struct python_layout *layout = &python_settings_of(walk)->layout;
    long copied = bpf_probe_read_user_str(text, text_bytes, (void *)string + layout->ascii_text);
    uint64_t state = python_read_word(walk, python_member(layout, string, PYTHON_STRING_STATE));
    return (state >> layout->string_state_shift % 64 & plain) == plain && copied > 1 &&
           (uint64_t)copied == python_read_word(walk, python_member(layout, string, PYTHON_OBJECT_SIZE)) + 1;
}

/* Adds a note if the frame's code is new. Returns whether there is room for another. */
__noinline int python_note_frame(struct runtime_walk *walk, uint64_t frame_word)
{
    if (!walk)
        return false;
    uint64_t end = walk->word_count;
    __asm__ volatile("" : "+r"(end), "+r"(frame_word));
    if (frame_word > RUNTIME_MAX_WORDS - 2 || end > RUNTIME_MAX_WORDS - PYTHON_NOTE_WORDS)
        return false;
    const struct python_settings *settings = python_settings_of(walk);
    uint64_t code = walk->words[frame_word] & ~PYTHON_WORD_FLAGS;
    uint64_t cookie = walk->words[frame_word + 1] >> 32;
    if (!code || !python_mark_seen(python_mix(settings->serial << 2 | walk->profile, cookie << 32 ^ code),
                                   python_chain_of(walk)->epoch))
        return true;

    /* Only the target has the table of lines. */
    walk->urgent = true;
    struct python_note *note = (struct python_note *)&walk->words[end];
    if (!python_read_code_start(walk, code) || !python_copy_string(walk, python_field(walk, settings->layout.code_name),
                                                                   note->function, sizeof(note->function)))
        return true;
    if (!python_copy_string(walk, python_field(walk, settings->layout.code_file), note->file, sizeof(note->file)))
        note->file[0] = 0;
    note->code = code | PYTHON_WORD_NOTE;
    note->cookie = cookie;
    note->first_line = python_field(walk, settings->layout.code_first_line);
    walk->word_count = end + PYTHON_NOTE_WORDS;
    return true;
}

__noinline int python_search(struct runtime_walk *walk)
{
    return walk && python_search_step(walk);
}

__noinline int python_add_frame(struct runtime_walk *walk)
{
    return walk && python_frame_step(walk);
}

static long python_search_loop(uint32_t index UNUSED, struct runtime_walk **walk)
{
    return python_search(*walk) ? 0 : 1;
}

static long python_frame_loop(uint32_t index UNUSED, struct runtime_walk **walk)
{
    return python_add_frame(*walk) ? 0 : 1;
}

static long python_note_loop(uint32_t index, struct runtime_walk **walk)
{
    return python_note_frame(*walk, index * python_frame_words(python_settings_of(*walk)->minor)) ? 0 : 1;
}

__noinline int python_begin(struct runtime_walk *walk)
{
    if (!walk || !walk->thread_pointer)
        return 0;
    struct runtime_walk *context = walk;
    struct python_chain *chain = python_chain_of(walk);
    uint64_t hint = walk->thread_hint, now_ns = bpf_ktime_get_ns();
    if (!hint || hint & PYTHON_HINT_MISS || !python_enter_thread(walk, hint)) {
        bool has_just_missed = hint & PYTHON_HINT_MISS && now_ns - hint < PYTHON_MISS_NS;
        python_start_search(walk);
        bpf_loop(has_just_missed ? PYTHON_NEWEST_STATES : PYTHON_MAX_SEARCH_STEPS, python_search_loop, &context, 0);
        walk->thread_hint = chain->frame ? chain->thread : has_just_missed ? hint : now_ns | PYTHON_HINT_MISS;
    }
    if (chain->frame)
        bpf_loop(PYTHON_MAX_FRAMES, python_frame_loop, &context, 0);
    python_finish_chain(walk);
    chain->epoch = (uint16_t)(now_ns >> PYTHON_SEEN_EPOCH_SHIFT);
    bpf_loop(walk->word_count / python_frame_words(python_settings_of(walk)->minor), python_note_loop, &context, 0);
    return 0;
}

#define RUNTIME_BEGIN python_begin
