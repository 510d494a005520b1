/* Tells waits for the GVL and for mutexes from idle ones. To the kernel they are all waits for a condition, or even
 * polls; a thread has one futex for them all; and a stripped Ruby has no symbols for the functions that would tell. */
#pragma once

#include "runtime/runtime_stack.h"

/* The name of the frame that says which lock the wait is for, or NULL. `method` is the innermost Ruby frame's name. */
const char *ruby_wait_mark(const struct runtime_sample *sample, const struct code_source *interpreter,
                           const char *method);
