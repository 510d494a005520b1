/* The sections of the text summary. Each starts with a blank line, or prints nothing. */
#pragma once

#include "report/output/words.h"
#include "report/report.h"

bool summary_has_type(const struct report *report, uint32_t type);

/* These are lines without a blank one before them. */
void summary_print_extent(const struct recording *recording, FILE *stream);
void summary_print_base(const struct report *report, FILE *stream);
void summary_print_losses(struct report *report, FILE *stream);
void summary_print_folding(const struct report *report, FILE *stream);

/* For the short summary, with at most that many rows each. */
void summary_print_pools(struct report *report, size_t rows, FILE *stream);
void summary_print_top(struct report *report, uint32_t type, size_t rows, FILE *stream);
void summary_print_main_gaps(struct report *report, size_t rows, size_t columns, FILE *stream);

void summary_print_long_findings(struct report *report, FILE *stream);
void summary_print_deadlocks(struct report *report, FILE *stream);
void summary_print_budget(struct report *report, FILE *stream);
void summary_print_rankings(struct report *report, uint32_t type, FILE *stream);
void summary_print_locks(struct report *report, FILE *stream);
void summary_print_gaps(struct report *report, FILE *stream);
void summary_print_longest(struct report *report, bool waits, FILE *stream);
void summary_print_peers(struct report *report, FILE *stream);

/* What follows the ranking of task_wait. */
void summary_print_task_asides(struct report *report, uint32_t type, FILE *stream);
/* "12 tasks: lock (sync.Mutex.Lock)", for one function of that ranking. */
struct words summary_task_note(const struct report *report, uint32_t type, uint32_t function, int64_t wait_ns,
                               const char *kinds);
