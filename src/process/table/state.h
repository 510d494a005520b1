/* What the parts of the process table share. Only the thread that changes the table may call these. */
#pragma once

#include "base/hash_table.h"
#include "process/process_table.h"

struct process {
    uint32_t pid;
    struct program *latest;
};

struct process_table {
    struct process_table_config config;
    struct module_cache *modules;
    struct locator *locator;
    bool stopped_naming;
    pthread_mutex_t mutex; /* for readers of `processes` and of each program's `earlier` */
    struct hash_table processes;
    program_list unsettled; /* those with `changed` set */
    program_list exiting;
    size_t running;
    size_t bytes;
    uint64_t unmap_check_ns;
    uint64_t reopen_review_ns;
    uint64_t reopen_allowed_ns;
    uint64_t places_checked_ns;
    struct read_progress progress;
};

struct program *table_running_program(const struct process_table *table, uint32_t pid);
/* Charges the program's memory anew, and puts it among those that the observer will hear of. */
void table_note_change(struct process_table *table, struct program *program);
void table_end_program(struct process_table *table, struct program *program, uint64_t time_ns, bool exited);
/* Lets go of the program and of those that had its PID before. */
void table_release_chain(struct process_table *table, struct program *program);
