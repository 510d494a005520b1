/*
 * Copies a goroutine's pprof labels into a walk's words, since the collector may free them a moment later. Shared with
 * BPF code.
 *
 *   the thread's g -> g.m -> m.curg -> g.labels
 *
 * On the scheduler's or a signal's stack the thread's g is not the goroutine's, but m.curg is, and it is nil between
 * goroutines. A set of labels never changes. From Go 1.24 it is a slice of pairs of strings. Before, it is a map: 2^B
 * buckets, each of 8 hash bytes, 8 keys, 8 values and a link to an overflow bucket.
 *
 * The words are, for each label, one with the lengths of its key and value, and then both, each padded to whole words.
 */
#pragma once

#include "model/sample_context.h"
#include "runtime/thread_local.h"

#define GO_MAX_COPIED_LABELS 32
#define GO_MAX_LABEL_STEPS 80    /* a map's slots */
#define GO_LABELS_CUT UINT64_MAX /* in place of the lengths */
#define GO_LABEL_WORDS (1 + (PROGRAM_LABEL_KEY_BYTES + PROGRAM_LABEL_VALUE_BYTES) / 8)

enum {
    GO_G_THREAD = 48,
    GO_MAP_BUCKET_BYTES = 272,
    GO_MAP_KEYS = 8,
    GO_MAP_VALUES = 136,
    GO_MAP_OVERFLOW = 264,
    GO_MAP_LOWEST_HASH = 5,
    GO_MAP_MAX_SHIFT = 2, /* a larger map may have been left in the middle of growing */
};

struct go_label_settings {
    struct tls_place g; /* x86-64 only; arm64 has it in a register */
    uint32_t current;   /* the offset of m.curg */
    uint32_t labels;    /* of g.labels */
    uint32_t is_map;
} __attribute__((may_alias));

/* In a walk's state. */
struct go_label_cursor {
    uint64_t left;   /* labels */
    uint64_t next;   /* pair, or bucket of the map's own */
    uint64_t end;    /* of those buckets */
    uint64_t bucket; /* that `slot` is in */
    uint64_t hashes;
    uint64_t slot;
} __attribute__((may_alias));

SHARED_INLINE const struct go_label_settings *go_label_settings_of(const struct runtime_walk *walk)
{
    return (const struct go_label_settings *)&walk->settings;
}

/* The labels of the goroutine that the walked thread runs, or 0. `g` is arm64's x28, which C may have taken over. */
SHARED_INLINE uint64_t go_labels_find(const struct runtime_walk *walk, uint64_t g)
{
    const struct go_label_settings *settings = go_label_settings_of(walk);
#ifdef ARCH_X86_64
    g = tls_read_word(walk, &settings->g);
#endif
    uint64_t thread = g ? runtime_read_word(walk, g + GO_G_THREAD) : 0;
    uint64_t current = thread ? runtime_read_word(walk, thread + settings->current) : 0;
    uint64_t labels = current ? runtime_read_word(walk, current + settings->labels) : 0;
    return labels && runtime_read_word(walk, current + GO_G_THREAD) == thread ? labels : 0;
}

/* Returns whether there is any to copy. */
SHARED_INLINE bool go_labels_open(struct runtime_walk *walk, uint64_t labels)
{
    struct go_label_cursor *cursor = (struct go_label_cursor *)walk->state;
    bool is_map = go_label_settings_of(walk)->is_map;
    uint64_t head[3] = {0};
    if (!labels || !runtime_read(walk, is_map ? runtime_read_word(walk, labels) : labels, head, sizeof(head)))
        return false;
    uint64_t count = is_map ? head[0] : head[1], shift = (uint8_t)(head[1] >> 8);
    bool is_too_large = is_map && shift > GO_MAP_MAX_SHIFT;
    if (is_too_large || count > GO_MAX_COPIED_LABELS) {
        walk->words[0] = GO_LABELS_CUT;
        walk->word_count = 1;
    }
    cursor->left = is_too_large ? 0 : MIN(count, GO_MAX_COPIED_LABELS);
    cursor->next = is_map ? head[2] : head[0];
    cursor->end = head[2] + ((uint64_t)GO_MAP_BUCKET_BYTES << shift % 8);
    cursor->bucket = 0;
    cursor->slot = 8;
    return cursor->left;
}

/* Each string is an address and a length. */
VERIFIED_ONCE int go_labels_copy_pair(struct runtime_walk *walk, uint64_t key_string, uint64_t value_string)
{
    uint64_t key[2] = {0}, value[2] = {0};
    if (!walk || !runtime_read(walk, key_string, key, sizeof(key)) ||
        !runtime_read(walk, value_string, value, sizeof(value)))
        return false;
    uint64_t at = walk->word_count, key_bytes = MIN(key[1], PROGRAM_LABEL_KEY_BYTES);
    uint64_t value_bytes = MIN(value[1], PROGRAM_LABEL_VALUE_BYTES);
    __asm__ volatile("" : "+r"(at), "+r"(key_bytes), "+r"(value_bytes));
    if (at > RUNTIME_MAX_WORDS - GO_LABEL_WORDS || key_bytes > PROGRAM_LABEL_KEY_BYTES ||
        value_bytes > PROGRAM_LABEL_VALUE_BYTES)
        return false;
    uint64_t value_at = at + 1 + (key_bytes + 7) / 8;
    if (!key_bytes || !value_bytes || !runtime_read(walk, key[0], &walk->words[at + 1], (uint32_t)key_bytes) ||
        !runtime_read(walk, value[0], &walk->words[value_at], (uint32_t)value_bytes))
        return true;
    walk->words[at] = key_bytes | value_bytes << 32;
    walk->word_count = (uint32_t)(value_at + (value_bytes + 7) / 8);
    return true;
}

/* Takes one pair or slot. Returns whether to go on. */
VERIFIED_ONCE int go_labels_step(struct runtime_walk *walk)
{
    if (!walk)
        return false;
    struct go_label_cursor *cursor = (struct go_label_cursor *)walk->state;
    if (!go_label_settings_of(walk)->is_map) {
        cursor->next += 32;
        return go_labels_copy_pair(walk, cursor->next - 32, cursor->next - 16) && --cursor->left;
    }
    if (cursor->slot >= 8) {
        cursor->bucket = cursor->bucket ? runtime_read_word(walk, cursor->bucket + GO_MAP_OVERFLOW) : 0;
        if (!cursor->bucket) {
            if (cursor->next >= cursor->end)
                return false;
            cursor->bucket = cursor->next;
            cursor->next += GO_MAP_BUCKET_BYTES;
        }
        cursor->hashes = runtime_read_word(walk, cursor->bucket);
        cursor->slot = 0;
    }
    uint64_t slot = cursor->slot++ % 8, string = cursor->bucket + 16 * slot;
    return (uint8_t)(cursor->hashes >> 8 * slot) < GO_MAP_LOWEST_HASH ||
           (go_labels_copy_pair(walk, string + GO_MAP_KEYS, string + GO_MAP_VALUES) && --cursor->left);
}
