/* Says which of a program's frames cannot be shown. Only for the detector.
 *
 * Many programs map code that they never run: an editor's Perl, the trampolines of libffi. So most of these gaps are
 * only made ready here, and a program gets one when a stack first passes through that code (program_find_code). */
#pragma once

#include "runtime/runtime.h"

/* For a file that no runtime has claimed. NULL unless it holds a runtime that Quartet cannot read. */
struct runtime_module *frame_gaps_analyse(struct module *module);

/* After each attempt to attach a runtime. */
void frame_gaps_review(struct program *program);
