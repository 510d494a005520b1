/* Changes to a program's mappings, within the table's memory. */
#pragma once

#include "process/table/state.h"

/* For a report of the kernel's. */
void mappings_add(struct process_table *table, struct program *program, uint32_t tid,
                  const struct mapping_report *report, bool is_executable, uint64_t time_ns);
void mappings_add_snapshot(struct process_table *table, struct program *program, const struct maps_snapshot *snapshot,
                           uint64_t now_ns);
/* For a mapping that has a module without a file. Leaves it so, and returns false, if the file is still unreadable. */
bool mappings_retry(struct process_table *table, struct program *program, uint32_t tid,
                    const struct mapping_report *report, uint64_t now_ns);
void mappings_inherit(struct process_table *table, struct program *child, struct program *parent);
/* The kernel does not report munmap. That matters only for a deleted file, which an open descriptor keeps on disk.
 * The first asks for a reading if the program has one of that set of modules, and the second takes it. */
void mappings_check_deleted(struct process_table *table, struct program *program, const struct hash_table *deleted);
void mappings_drop_unmapped(struct process_table *table, struct program *program, const struct maps_snapshot *snapshot,
                            uint64_t now_ns);
