/* What the allocation sampler in a program says that it sees. Reads the target, so not under the tracker's lock. */
#pragma once

#include "model/alloc_marker.h"
#include "process/program.h"

bool sampler_is_active(struct program *program);
bool sampler_is_injected(struct program *program);

/* What was last read, once the program has ended. False if nothing was, or the sampler is one that does not say. */
bool sampler_reach_read(struct program *program, struct alloc_marker_reach *reach);
