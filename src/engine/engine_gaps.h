/* The gaps of a whole recording that follow from what was counted during a window. */
#pragma once

#include "model/counters.h"
#include "model/coverage.h"

extern const struct coverage_gap engine_gap_memory_pressure;
extern const struct coverage_gap engine_gap_totals_only;

void engine_gaps_from_counters(const struct profiler_counters *before, const struct profiler_counters *after,
                               struct coverage *coverage);
