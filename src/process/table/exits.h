/* Finds out when a process has ended. */
#pragma once

#include "process/table/state.h"

void exits_watch(struct process_table *table, struct program *program, uint64_t time_ns);
/* Looks at those whose last report is younger than `within_ns`. Returns whether one of them is still running. */
bool exits_check(struct process_table *table, uint64_t now_ns, uint64_t within_ns);
