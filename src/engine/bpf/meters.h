/* What the BPF programs have cost, from their own meters and an estimate of the way into them. */
#pragma once

#include "engine/bpf/layout.h"
#include "model/cost.h"

/* All but hooked_ns and patching_ns. */
void meters_read(const struct shared_state *shared, double system_call_ns, struct engine_cost *cost);
