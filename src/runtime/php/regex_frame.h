/* Steps out of a pattern that PCRE2 has compiled, as PHP has it do by default. That code has neither unwind data nor a
 * frame pointer, but each pattern is one function, and all begin alike. Only x86-64. */
#pragma once

#include "runtime/walk.h"

/* False, with the cursor unchanged, if it is in no such code. */
bool regex_frame_step(const struct runtime_walk *walk, struct unwind_cursor *cursor, struct unwind_memory *memory);
