/* All that Quartet cannot measure in a Go program. */
#pragma once

#include "model/coverage.h"

enum go_gap {
    /* These stand for as long as their cause does. */
    GO_GAP_UNKNOWN_TABLE,
    GO_GAP_UNKNOWN_RECORDS,
    GO_GAP_UNREADABLE,
    GO_GAP_SAMPLING_OFF,
    GO_GAP_C_ALLOCATION,
    GO_GAP_LOCKS,
    GO_GAP_WAITERS,
    GO_GAP_QUEUED_WAITERS,
    GO_GAP_HOLDERS,
    GO_GAP_UNKNOWN_GOROUTINES,
    GO_GAP_UNREADABLE_GOROUTINES,
    GO_STANDING_GAPS,

    /* These are of one window, and for the profile in which they are found. */
    GO_GAP_ENDED = GO_STANDING_GAPS,
    GO_GAP_FORGOTTEN,
    GO_GAP_AFTER_PAUSE,
    GO_GAP_READING_FAILED,
    GO_GAP_STACKS,
    GO_GAP_PAIRS,
    GO_GAPS
};

extern const struct coverage_gap go_gaps[GO_GAPS];

void go_gap_add(struct coverage *coverage, const struct process_identity *process, enum go_gap gap,
                enum profile_kind kind);
