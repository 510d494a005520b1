/* The host's twin of walk.bpf.h. */
#pragma once

#include "runtime/ruby/frames.h"

/* Pushes the words of the thread that is blocked at the walk's stack pointer. */
void ruby_read_blocked_thread(struct runtime_walk *walk);
