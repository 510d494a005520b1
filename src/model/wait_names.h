/* What the functions on a stack say about its wait. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Frames that a runtime adds to say what a wait is for. */
#define WAIT_FRAME_PYTHON_GIL "[Python GIL]"
#define WAIT_FRAME_PYTHON_STOP "[Python stop-the-world]"
#define WAIT_FRAME_PYTHON_LOCK "[Python lock]"
#define WAIT_FRAME_PYTHON_SEMAPHORE "[Python semaphore]"
#define WAIT_FRAME_PYTHON_LOCK_OR_SEMAPHORE "[Python lock or semaphore]"
#define WAIT_FRAME_RUBY_GVL "[Ruby GVL]"
#define WAIT_FRAME_RUBY_MUTEX "[Ruby mutex]"
#define WAIT_FRAME_JAVASCRIPT_WAIT "[Atomics.wait]"
#define WAIT_FRAME_JAVASCRIPT_LOCK "[JavaScript lock]"
#define WAIT_FRAME_JAVASCRIPT_SLEEP "[JavaScript sleep]"
#define WAIT_FRAME_JAVASCRIPT_LOCK_OR_CONDITION "[JavaScript lock or condition]"

/* Where the workers of Piscina and Tinypool wait for work. */
#define WAIT_LOOP_OF_JAVASCRIPT_POOLS "atomicsWaitLoop"

enum wait_role {
    WAIT_ROLE_NONE,
    WAIT_ROLE_LOCK,             /* a futex wait directly under it is for a lock */
    WAIT_ROLE_CONDITION,        /* a futex wait directly under it is not, whatever the futex held */
    WAIT_ROLE_APPLICATION_LOCK, /* any blocking call anywhere under it is for a lock */
    WAIT_ROLE_REPLY,            /* a condition wait anywhere under it is for a reply that another thread reads */
    WAIT_ROLE_SLEEP,            /* a condition wait or a poll anywhere under it is for a timer */
    WAIT_ROLE_PARK,             /* a poll anywhere under it is a wait for a condition */
    WAIT_ROLE_SLEEP_IF_UNWOKEN, /* a condition wait anywhere under it is for a timer if it timed out */
    WAIT_ROLE_COLLECTOR,        /* a futex wait anywhere under it is for a garbage collector */
    WAIT_ROLE_AMBIGUOUS,        /* a wait anywhere under it may be for a lock, or may not */
};

/* `lock_frames` are the user's globs for more application locks. */
enum wait_role wait_role_of(const char *function, const char *const *lock_frames, size_t lock_frame_count);

/* Whether the function lets go of an application's lock, or runs a deferred call that may. */
bool wait_is_release(const char *function);

/* A semaphore serves as a lock as well as for handing over work, and only its user knows which. */
bool wait_is_semaphore(const char *function);
/* Whether the function belongs to a runtime whose own uses of semaphores are known. */
bool wait_explains_semaphore(const char *function);

/* Whether the file is glibc or musl, whose own uses of futexes are known. */
bool wait_is_c_library(const char *path);
