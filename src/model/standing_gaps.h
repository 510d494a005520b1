/* The gaps of a whole recording, which every window's coverage repeats, and those that only one window has. A program
 * keeps its own standing gaps (process/program.h), and leaves them here when it ends. Thread-safe. The functions that
 * add copy the texts, and accept NULL for `gaps`. */
#pragma once

#include "model/coverage.h"
#include "model/window.h"

struct standing_gaps;

struct standing_gaps *standing_gaps_new(void);
void standing_gaps_free(struct standing_gaps *gaps); /* accepts NULL */

/* From the open window on. Adding a gap again changes nothing. */
void standing_gaps_add(struct standing_gaps *gaps, const struct coverage_gap *gap);
/* The open window is the last that has it. */
void standing_gaps_remove(struct standing_gaps *gaps, const struct coverage_gap *gap);
/* For the open window alone. `process` may be NULL. */
void standing_gaps_add_once(struct standing_gaps *gaps, const struct process_identity *process,
                            const struct coverage_gap *gap);
/* For the windows that overlap a time that is over. */
void standing_gaps_add_between(struct standing_gaps *gaps, const struct process_identity *process,
                               const struct coverage_gap *gap, uint64_t start_ns, uint64_t end_ns);

void standing_gaps_open_window(struct standing_gaps *gaps, const struct window *window);
/* For the open window or the one before it. */
void standing_gaps_copy(struct standing_gaps *gaps, const struct window *window, struct coverage *coverage);
