/* The sum of each pool of thinned blocks in the live table. See model/alloc_marker.h. */
#pragma once

#include "shim/shim.h"

/* For a process that exits: only the first call does anything. Other threads may go on allocating. */
void pool_sums_visit(void (*visit)(uint32_t pool, uint64_t objects, uint64_t bytes));
