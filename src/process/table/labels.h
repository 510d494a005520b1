/* Keeps each program's labels true to its name, its place and its title. */
#pragma once

#include "process/table/state.h"

void labels_renew(struct process_table *table, struct program *program);
/* Reads the program's cgroups, and lets the observer choose its detail. */
void labels_locate_and_decide(struct process_table *table, struct program *program);
/* After the locator has learnt more about some places. */
void labels_follow_place(struct process_table *table, struct program *program);
void labels_check_title(struct process_table *table, struct program *program, uint64_t now_ns);
