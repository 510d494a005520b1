/* Tells waits for the GIL and for Python's locks from idle ones. To the kernel and the C library they all look like
 * waits for a condition, and in a stripped interpreter the functions that would tell have no names. */
#pragma once

#include "runtime/python/functions.h"
#include "runtime/python/interpreter.h"

/* The frame that marks the wait as lock time, or NULL. `caller` is the innermost Python frame, or NULL. */
const char *python_wait_frame(const struct python_interpreter *interpreter, uint64_t bias,
                              const struct runtime_sample *sample, const struct python_place *caller);
