#include "runtime/context_gaps.h"

#include "model/profile_kind.h"
#include "model/sample_context.h"

_Static_assert(MAX_PROGRAM_LABELS == 8, "a gap tells of it");

const struct coverage_gap context_gap_too_many_labels = {
    PROFILES_ALL, COVERAGE_PARTIAL, "some of its own labels: a sample keeps the first 8 keys in alphabetical order",
    NULL};

const struct coverage_gap context_gap_not_loaded = {
    PROFILES_ALL, COVERAGE_PARTIAL,
    "the trace ids and labels of its first samples, from before the BPF programs that read them were loaded", NULL};
