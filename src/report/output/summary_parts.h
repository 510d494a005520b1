/* The sections of the text summary. Each starts with a blank line, or prints nothing. */
#pragma once

#include "report/report.h"

void summary_print_deadlocks(struct report *report, FILE *stream);
void summary_print_budget(struct report *report, FILE *stream);
void summary_print_rankings(struct report *report, uint32_t type, FILE *stream);
void summary_print_locks(struct report *report, FILE *stream);
void summary_print_gaps(struct report *report, FILE *stream);
void summary_print_longest(struct report *report, bool waits, FILE *stream);
