/* The programs whose /proc/PID/maps is to be read, or is being read. See maps_merge.c. */
#pragma once

#include "process/table/state.h"

void maps_queue_add(struct process_table *table, struct program *program, enum maps_purpose purpose);
/* Whether its mappings are incomplete until a reading has been applied. */
bool maps_queue_owes(const struct program *program);
