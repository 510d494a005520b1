/* Follows a thread's chain of Python frames into the walk's words. The kernel and the host compile this same code.
 *
 * Each frame gives two words: its code object with the flags below, and that object's cookie above the offset of the
 * current instruction. Before 3.11 two more follow, of which the first is the frame's globals. After the frames
 * the kernel may add notes. */
#pragma once

#include "runtime/python/layout.h"
#include "runtime/walk.h"

/* The outermost frame of one call of the interpreter's loop. From 3.12 that is a frame without code. */
#define PYTHON_WORD_ENTRY 1
/* There are callers that did not fit or could not be read. */
#define PYTHON_WORD_CUT 2
/* Begins a struct python_note. */
#define PYTHON_WORD_NOTE 4
#define PYTHON_WORD_FLAGS 7ULL

#define PYTHON_MAX_SEARCH_STEPS 8192
#define PYTHON_MAX_FRAMES (RUNTIME_MAX_WORDS / 2)
#define PYTHON_COOKIE_TEXT_BYTES 64

/* The names of a code object that the host has not met. A module's code, or a whole short script, is often gone before
 * the host can look. */
struct python_note {
    uint64_t code;
    uint32_t first_line;
    uint32_t cookie;
    char function[80];
    char file[224]; /* empty if it did not fit */
} __attribute__((may_alias));

#define PYTHON_NOTE_WORDS (sizeof(struct python_note) / sizeof(uint64_t))

SHARED_INLINE uint64_t python_frame_words(unsigned minor)
{
    return minor < PYTHON_LIGHT_FRAMES_MINOR ? 4 : 2;
}

struct python_chain {
    uint64_t interpreter; /* the next one to search */
    uint64_t thread;
    uint64_t frame;
    uint64_t base_frame; /* what the outermost frame links to */
    uint64_t epoch;      /* see python_seen */
    uint64_t unplaced;   /* the thread was guessed, so the frames count only if the native stack is an interpreter's */
    uint64_t innermost;  /* frame, if the host began the walk */
} __attribute__((may_alias));

_Static_assert(sizeof(struct python_settings) <= sizeof(struct runtime_settings), "the settings fit");

SHARED_INLINE const struct python_settings *python_settings_of(const struct runtime_walk *walk)
{
    return (const struct python_settings *)&walk->settings;
}

SHARED_INLINE struct python_chain *python_chain_of(struct runtime_walk *walk)
{
    return (struct python_chain *)walk->state;
}

/* 0 if it cannot be read. */
SHARED_INLINE uint64_t python_read_word(const struct runtime_walk *walk, uint64_t address)
{
    uint64_t word;
    return runtime_read(walk, address, &word, sizeof(word)) ? word : 0;
}

/* From what was last read into the walk's buffer. Shifted, so that a narrower field is in the low bits. */
SHARED_INLINE uint64_t python_field(const struct runtime_walk *walk, uint64_t offset)
{
    uint64_t index = offset / 8;
    __asm__ volatile("" : "+r"(index));
    return walk->buffer[index % ARRAY_LENGTH(walk->buffer)] >> (offset % 8 * 8);
}

/* Reads up to a NUL, and pads with zeros. */
SHARED_INLINE void python_read_text(const struct runtime_walk *walk UNUSED, uint64_t address, void *text)
{
    __builtin_memset(__builtin_assume_aligned(text, 8), 0, PYTHON_COOKIE_TEXT_BYTES);
#ifdef __bpf__
    bpf_probe_read_user_str(text, PYTHON_COOKIE_TEXT_BYTES, (void *)address);
#else
    char *bytes = text;
    if (!runtime_read(walk, address, bytes, PYTHON_COOKIE_TEXT_BYTES - 1))
        runtime_read(walk, address, bytes, (uint32_t)MIN(-address % 4096, PYTHON_COOKIE_TEXT_BYTES - 1));
    for (size_t i = __builtin_strlen(bytes); i < PYTHON_COOKIE_TEXT_BYTES; i++)
        bytes[i] = 0;
#endif
}

SHARED_INLINE uint64_t python_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

/* Into the walk's buffer. */
SHARED_INLINE bool python_read_code_start(struct runtime_walk *walk, uint64_t code)
{
    uint32_t extra = python_settings_of(walk)->layout.object_extra & PYTHON_FREE_THREADED_EXTRA;
    return runtime_read(walk, code, walk->buffer, PYTHON_CODE_BYTES + extra);
}

/* Tells a code object from the next one at its address. Pointers alone would not: code that is compiled and freed in a
 * loop gets the same blocks for all of its parts. Leaves the object's start in the walk's buffer. 0 if unreadable. */
SHARED_INLINE uint32_t python_read_code(struct runtime_walk *walk, uint64_t code)
{
    const struct python_layout *layout = &python_settings_of(walk)->layout;
    if (!python_read_code_start(walk, code))
        return 0;
    uint64_t name = python_field(walk, layout->code_name);
    uint64_t hash = python_mix(name, (uint32_t)python_field(walk, layout->code_first_line));
    hash = python_mix(hash, python_field(walk, layout->code_file));
    hash = python_mix(hash, python_field(walk, layout->code_lines));

    uint64_t *text = walk->buffer + (PYTHON_CODE_BYTES + PYTHON_FREE_THREADED_EXTRA) / 8;
    python_read_text(walk, name + layout->ascii_text, text);
    /* A name beyond ASCII has a length here, mostly zero, and its text after the rest of a longer header. */
    if (!text[0])
        python_read_text(walk, name + layout->other_text, text);
    for (size_t i = 0; i < PYTHON_COOKIE_TEXT_BYTES / 8; i++)
        hash = python_mix(hash, text[i]);
    return (uint32_t)(hash >> 32) | 1;
}

/* Sets the chain's frame if this thread state is the walk's own, and is running Python code. */
SHARED_INLINE bool python_enter_thread(struct runtime_walk *walk, uint64_t thread)
{
    /* The id is pthread_self(): the thread pointer on x86-64, and a control block below it on arm64. */
    enum {
        MAX_CONTROL_BLOCK_BYTES = 4096
    };
    const struct python_settings *settings = python_settings_of(walk);
    if (walk->thread_pointer - python_read_word(walk, thread + settings->layout.thread_id) >= MAX_CONTROL_BLOCK_BYTES)
        return false;
    uint64_t frame = python_read_word(walk, thread + settings->layout.thread_frame);
    if (settings->minor == 11 || settings->minor == 12)
        frame = python_read_word(walk, frame + settings->layout.record_frame);
    struct python_chain *chain = python_chain_of(walk);
    if (settings->layout.thread_base_frame)
        chain->base_frame = python_read_word(walk, thread + settings->layout.thread_base_frame);
    chain->frame = frame == chain->base_frame ? 0 : frame;
    return chain->frame;
}

SHARED_INLINE void python_start_search(struct runtime_walk *walk)
{
    const struct python_settings *settings = python_settings_of(walk);
    python_chain_of(walk)->thread = 0;
    python_chain_of(walk)->interpreter =
        python_read_word(walk, settings->runtime + settings->layout.runtime_interpreters);
}

/* Moves to the next thread state, which is 0 between two interpreters. False after the last. */
SHARED_INLINE bool python_next_thread(struct runtime_walk *walk)
{
    const struct python_layout *layout = &python_settings_of(walk)->layout;
    struct python_chain *chain = python_chain_of(walk);
    if (chain->thread) {
        chain->thread = python_read_word(walk, chain->thread + layout->thread_next);
        return true;
    }
    if (!chain->interpreter)
        return false;
    chain->thread = python_read_word(walk, chain->interpreter + layout->interpreter_threads);
    chain->interpreter = python_read_word(walk, chain->interpreter + layout->interpreter_next);
    return true;
}

/* Returns whether the search goes on. */
SHARED_INLINE bool python_search_step(struct runtime_walk *walk)
{
    struct python_chain *chain = python_chain_of(walk);
    return python_next_thread(walk) && !(chain->thread && python_enter_thread(walk, chain->thread));
}

/* Where the bytecode begins that a frame runs. The first copy is the code object's own; the others are in an array that
 * follows its length. */
SHARED_INLINE uint64_t python_find_bytecode(const struct runtime_walk *walk, uint64_t code, uint32_t copy)
{
    const struct python_layout *layout = &python_settings_of(walk)->layout;
    if (!layout->code_copies || !copy)
        return code + layout->code_instructions;
    return python_read_word(walk, python_read_word(walk, code + layout->code_copies) + 8 + (uint64_t)copy * 8);
}

/* Pushes the chain's frame and moves to its caller. Returns whether there is one to go on with. */
SHARED_INLINE bool python_frame_step(struct runtime_walk *walk)
{
    enum {
        FIRST_OWNER_WITHOUT_CODE = 3
    };
    const struct python_settings *settings = python_settings_of(walk);
    const struct python_layout *layout = &settings->layout;
    struct python_chain *chain = python_chain_of(walk);
    bool light = settings->minor >= PYTHON_LIGHT_FRAMES_MINOR;
    if (light ? !runtime_read(walk, chain->frame, walk->buffer, PYTHON_LIGHT_FRAME_BYTES)
              : !runtime_read(walk, chain->frame, walk->buffer, PYTHON_FRAME_OBJECT_BYTES))
        return false;

    uint64_t previous = python_field(walk, layout->frame_previous);
    uint64_t code = python_field(walk, layout->frame_code) & ~PYTHON_WORD_FLAGS; /* 3.14 has tags there */
    uint64_t instruction = python_field(walk, layout->frame_instruction);
    uint64_t globals = python_field(walk, PYTHON_FRAME_GLOBALS);
    uint8_t entry = (uint8_t)python_field(walk, layout->frame_entry);
    bool pushed;
    if (settings->minor > 11 && entry >= FIRST_OWNER_WITHOUT_CODE) {
        pushed = runtime_walk_push(walk, PYTHON_WORD_ENTRY, 0);
    } else {
        uint32_t copy = (uint32_t)python_field(walk, layout->frame_copy);
        uint32_t offset = (uint32_t)(light ? instruction - python_find_bytecode(walk, code, copy)
                                           : instruction << (settings->minor == 10));
        uint64_t flags = !light || (settings->minor == 11 && entry) ? PYTHON_WORD_ENTRY : 0;
        uint64_t cookie = python_read_code(walk, code);
        pushed = cookie && runtime_walk_push(walk, code | flags, cookie << 32 | offset) &&
                 (light || runtime_walk_push(walk, globals, 0));
    }
    if (pushed)
        chain->frame = previous == chain->base_frame ? 0 : previous;
    return pushed && chain->frame;
}

SHARED_INLINE void python_finish_chain(struct runtime_walk *walk)
{
    if (python_chain_of(walk)->frame && walk->word_count)
        walk->words[0] |= PYTHON_WORD_CUT;
}
