/* Changes to a program's mappings, within the table's memory. */
#pragma once

#include "process/table/state.h"

void mappings_add(struct process_table *table, struct program *program, uint32_t tid,
                  const struct mapping_report *report, bool is_executable, uint64_t time_ns);
/* For a mapping that has a module without a file. Leaves it so, and returns false, if the file is still unreadable. */
bool mappings_retry(struct process_table *table, struct program *program, uint32_t tid,
                    const struct mapping_report *report, uint64_t now_ns);
void mappings_inherit(struct process_table *table, struct program *child, struct program *parent);
/* `deleted` is a set of modules. */
void mappings_drop_unmapped(struct process_table *table, struct program *program, const struct hash_table *deleted,
                            uint64_t now_ns);
