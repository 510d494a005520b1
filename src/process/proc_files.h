/* What /proc says about a process. Any of it can fail because the process has ended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "model/process_identity.h"

/* Where a mapping's file lives; all zeros for anonymous memory. */
struct file_key {
    uint64_t device;
    uint64_t inode;
};

/* An executable mapping, as the kernel reports it. */
struct mapping_report {
    uint64_t start;
    uint64_t limit;
    uint64_t offset;
    struct file_key file;
    const char *path;
};

/* Fails unless /proc shows the caller's own PID namespace. */
int proc_check(struct error *error);

bool proc_parse_mapping(char *line, struct mapping_report *report); /* false unless it is executable */
int proc_visit_mappings(uint32_t pid, void (*visit)(void *context, const struct mapping_report *report), void *context);
/* Where it has mapped OpenTelemetry's process context, or 0. `visit` is as above, or NULL. */
uint64_t proc_find_published_context(uint32_t pid, void (*visit)(void *context, const struct mapping_report *report),
                                     void *context);

/* A thread through which the process's memory can be reached: its first, unless that has exited. */
uint32_t proc_live_thread(uint32_t pid);
bool proc_has_ended(uint32_t pid);

struct proc_status {
    uint32_t own_pid; /* in its own PID namespace */
    uint32_t uid;     /* the one that its files get */
    int64_t start_s;  /* since 1970 */
};

bool proc_read_status(uint32_t pid, struct proc_status *status);

struct proc_stat {
    uint64_t start_ticks; /* on the clock of proc_ticks_since_boot */
    bool has_memory;      /* not so once its first thread has exited */
};

bool proc_read_stat(uint32_t pid, struct proc_stat *stat);
uint64_t proc_ticks_since_boot(void);
bool proc_read_comm(uint32_t pid, char comm[TASK_NAME_BYTES]);
/* Where a 64-bit program began to run, or 0. */
uint64_t proc_read_entry(uint32_t pid);
/* Reads the link /proc/PID/`name`. */
bool proc_read_link(uint32_t pid, const char *name, char *target, size_t target_bytes);
int proc_open_root(uint32_t pid);

/* Cuts off the kernel's mark of a deleted file. */
void proc_trim_deleted(char *path);
