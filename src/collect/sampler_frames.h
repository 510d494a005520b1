/* The allocation sampler's own frames in a target's stacks. */
#pragma once

#include "engine/stream.h"

/* For a stack taken at the marker. Leaves only the sampler's outermost frame, which is the function that the program
 * called. */
struct stack sampler_frames_trim(struct stack stack);

/* Whether a CPU sample fell in the sampler or its probe, and not in the program or the allocator behind it. */
bool sampler_frames_were_running(const struct sample *sample);
