/* The programs that are followed, by PID and time. One thread at a time changes it; process_table_find and
 * process_table_list are safe beside that. */
#pragma once

#include "process/locator.h"
#include "process/module_cache.h"
#include "process/program.h"
#include "process/read_progress.h"

/* Called by whoever changes the table. */
struct process_observer {
    /* A mapping of the allocation sampler appeared. */
    void (*sampler_mapped)(void *context, struct file_viewer viewer, const struct mapping_report *report,
                           struct module *module);
    /* The program is new, or its mappings or labels have changed. */
    void (*program_changed)(void *context, struct program *program);
    void (*program_ended)(void *context, struct program *program);
    void (*module_evicted)(void *context, struct module *module);
    /* The program has its name and place. The observer may set its detail before its mappings are read. */
    void (*program_known)(void *context, struct program *program);
    void *context;
};

struct process_table_config {
    struct log *log;
    struct profiler_counters *counters;
    struct symbolizer *symbolizer;
    size_t max_bytes;
    struct process_observer observer;
    struct locator_config locator;
};

typedef ARRAY_OF(struct program *) program_list;

struct process_table;

struct process_table *process_table_new(const struct process_table_config *config);
void process_table_free(struct process_table *table); /* accepts NULL */

/* A new reference to the program that the PID ran at that time, or NULL. */
struct program *process_table_find(struct process_table *table, uint32_t pid, uint64_t time_ns);
/* New references to the last program of each PID, ended or not. */
bool process_table_list(struct process_table *table, program_list *list);
void program_list_clear(program_list *list);

/* Reads a process from /proc, or reads it again. */
void process_table_scan(struct process_table *table, uint32_t pid, uint64_t now_ns);
/* Finds out whether a process has ended or run another program, where the reports since that time may be missing. */
void process_table_verify(struct process_table *table, uint32_t pid, uint64_t lost_since_ns, uint64_t now_ns);

/* From now on, a process that is found is not one that the user named. */
void process_table_stop_naming(struct process_table *table);
/* Reads the cgroups of a process again. */
void process_table_relocate(struct process_table *table, uint32_t pid);

/* The kernel's reports, in order of time. Those about a process that is not followed are ignored, except that
 * `adopt` takes a child whose parent is unknown. */
void process_table_fork(struct process_table *table, uint32_t parent_pid, uint32_t pid, bool adopt, uint64_t time_ns);
void process_table_exec(struct process_table *table, uint32_t pid, const char *comm, uint64_t time_ns);
void process_table_rename(struct process_table *table, uint32_t pid, const char *comm);
void process_table_map(struct process_table *table, uint32_t pid, uint32_t tid, const struct mapping_report *report,
                       uint64_t time_ns);
void process_table_thread_exit(struct process_table *table, uint32_t pid, uint32_t tid, uint64_t time_ns);

/* Follows each batch of changes: notices which processes have ended, and tells the observer what changed. Returns
 * whether a process is just now ending, and so worth another look soon. */
bool process_table_settle(struct process_table *table, uint64_t now_ns);
/* When to settle again for the sake of a container that is about to be named, or UINT64_MAX. */
uint64_t process_table_settle_due_ns(const struct process_table *table);
size_t process_table_running(const struct process_table *table);

/* For the streams to keep current, from any thread. */
struct read_progress *process_table_progress(struct process_table *table);
/* Forgets what no sample can refer to any more. Due about once a second. */
void process_table_sweep(struct process_table *table, uint64_t now_ns);
