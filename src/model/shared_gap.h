/* One copy of a gap's texts for all the programs that have it, so that a node's thousands of like processes cost a
 * pointer each. Thread-safe. */
#pragma once

#include "model/coverage.h"

/* Never NULL: when a few hundred different gaps are held, the copy says only that there was no room for its reason. */
const struct coverage_gap *shared_gap_hold(const struct coverage_gap *gap);
void shared_gap_release(const struct coverage_gap *copy);
