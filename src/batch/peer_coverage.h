/* Lists the processes whose waits watched more descriptors than were read, and so may hide a slow peer. */
#pragma once

#include "batch/idle_waits.h"
#include "model/window.h"

/* To the coverage of the window's off-CPU set. False when out of memory. */
bool peer_coverage_add_gaps(const struct closed_window *closed, struct idle_waits *idle);
