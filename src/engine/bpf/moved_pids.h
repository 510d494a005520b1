/* Reads the list of processes that have changed their cgroup, which programs/moves.h writes. */
#pragma once

#include "engine/bpf/layout.h"
#include "engine/sampler_ops.h"

/* Adds those after the first `*taken`, and advances that. False if some are missing. */
bool moved_pids_take(const struct shared_state *shared, uint64_t *taken, pid_list *pids);
