/* Finds out from a function's machine code what it does with locks. That takes many names and reads, so the answers are
 * kept from one window to the next. One thread at a time. */
#pragma once

#include "model/frame.h"

/* What a function's direct calls do with locks. */
struct locking {
    uint64_t lock_sites[8];
    size_t lock_count;
    bool unlocks;
    bool ends_by_unlocking;
    /* At the address that was asked about. */
    int held;
    uint64_t callee;
};

struct lock_calls;

/* `lock_frames` are globs beyond the built-in table, and must outlive it. */
struct lock_calls *lock_calls_new(const char *const *lock_frames, size_t lock_frame_count);
void lock_calls_free(struct lock_calls *analysis); /* accepts NULL */

/* The sources of earlier frames may be gone after this. */
void lock_calls_begin_window(struct lock_calls *analysis);

/* In both of these, each frame's source must be able to list calls. */

/* Makes the frames cheap to ask about, since together they share the reading of symbol tables. Reorders them. */
void lock_calls_prepare(struct lock_calls *analysis, struct frame *frames, size_t count);
struct locking lock_calls_of_frame(struct lock_calls *analysis, struct frame frame);

bool lock_calls_sounds_like_locking(const char *function);
