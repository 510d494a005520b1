/* What a sample's context can lack. */
#pragma once

#include "model/coverage.h"

extern const struct coverage_gap context_gap_too_many_labels;
extern const struct coverage_gap context_gap_not_loaded;
