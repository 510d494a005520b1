/* Says what an Atomics.wait is for. It is the one way for JavaScript to block, and serves as a lock, a condition and a
 * sleep alike, so only its callers can tell. */
#pragma once

#include "runtime/v8/objects.h"

/* For a frame of V8_FRAME_EXIT. */
bool v8_is_atomics_wait(struct v8_reader *reader, const struct v8_frame *frame);

enum v8_wait {
    V8_WAIT_PLAIN,
    V8_WAIT_MAYBE_LOCK,
    V8_WAIT_SLEEP,
    V8_WAIT_LOCK,
    V8_WAIT_FOR_WORK,
};

/* What is known so far, from the wait itself and then from its callers, the nearest first. */
struct v8_wait_guess {
    enum v8_wait wait;
    bool has_lock_value;
    size_t callers_left; /* that may still change it */
};

struct v8_wait_guess v8_wait_guess_by_value(const struct v8_frame *frame);
/* `swaps` is whether the function's source has an atomic exchange. */
void v8_wait_guess_by_caller(struct v8_wait_guess *guess, const char *function, bool swaps);

/* The frame that stands for it. */
const char *v8_wait_name(enum v8_wait wait);
