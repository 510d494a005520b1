/* Tells waits for the GIL and for Python's locks from idle ones. To the kernel and the C library they all look like
 * waits for a condition, and in a stripped interpreter the functions that would tell have no symbols. */
#pragma once

#include "runtime/python/functions.h"
#include "runtime/python/interpreter.h"
#include "runtime/python/semaphores.h"

/* Of one program; the rest begins as zeros. One thread at a time. */
struct python_waits {
    const struct python_interpreter *interpreter;
    uint64_t bias;
    bool knows_timed_wait;
    struct elf_range timed_wait;          /* musl's pthread_cond_timedwait, where the program has it */
    struct python_semaphores *semaphores; /* from the first wait on one */
};

/* Gives the Python frame at that depth from the innermost, or NULL. It holds until the next call. */
typedef const struct cached_name *python_caller_finder(void *context, size_t depth);

/* What says what a wait is for: a name, a frame, or neither. */
struct python_wait_mark {
    const char *name;
    struct frame frame;
};

struct python_wait_mark python_wait_mark(struct python_waits *waits, const struct runtime_sample *sample,
                                         python_caller_finder *find_caller, void *context);
void python_waits_clear(struct python_waits *waits);
