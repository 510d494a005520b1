/* Keeps each program's labels true to its name, its place and its title. */
#pragma once

#include "process/table/state.h"

void labels_renew(struct process_table *table, struct program *program);
/* Reads the program's cgroups, and lets the observer choose its detail. */
void labels_locate_and_decide(struct process_table *table, struct program *program);
/* Lets the locator look for new names, and passes them on. */
void labels_follow_places(struct process_table *table, bool awaited_only, uint64_t now_ns);
void labels_check_title(struct process_table *table, struct program *program, uint64_t now_ns);
