/* Says what an Atomics.wait is for. It is the one way for JavaScript to block, and serves as a lock, a condition and a
 * sleep alike, so only its callers can tell. */
#pragma once

#include "runtime/v8/objects.h"

/* A lock's own function is this near to the wait. */
#define V8_WAIT_CALLERS 2

/* For a frame of V8_FRAME_EXIT. */
bool v8_is_atomics_wait(struct v8_reader *reader, const struct v8_frame *frame);

enum v8_wait {
    V8_WAIT_PLAIN,
    V8_WAIT_MAYBE_LOCK,
    V8_WAIT_SLEEP,
    V8_WAIT_LOCK,
    V8_WAIT_FOR_WORK,
};

/* Of several, the last in the enum counts. */
enum v8_wait v8_wait_by_value(const struct v8_frame *frame);
enum v8_wait v8_wait_by_caller(const char *function);

/* The frame that stands for it. */
const char *v8_wait_name(enum v8_wait wait);
