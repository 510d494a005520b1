/* The allocation sampler's own frames in a target's stacks. */
#pragma once

#include "engine/stream.h"

/* For a stack taken at the marker. Leaves only the sampler's outermost frame, which is the function that the program
 * called. */
struct stack sampler_frames_trim(struct stack stack);

typedef ARRAY_OF(struct frame) frame_list;

/* A CPU sample's stack. If it fell in the sampler or its probe, and not in the program or the allocator behind it, one
 * marker takes the place of those frames, in a copy that lies in `room`. */
struct stack sampler_frames_mark(const struct sample *sample, frame_list *room);
