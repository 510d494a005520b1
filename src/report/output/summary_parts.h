/* The sections of the text summary. Each starts with a blank line, or prints nothing. */
#pragma once

#include "report/output/words.h"
#include "report/report.h"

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
