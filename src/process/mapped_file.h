/* Opens the very file that a process has mapped, though its path may be gone, reused or in another namespace. */
#pragma once

#include "process/proc_files.h"

/* A process that has already ended is stood in for by its parent, which usually sees the same files. */
struct file_viewer {
    uint32_t tid;
    uint32_t parent_pid;
};

/* A descriptor for safe_file.h, or -1. */
int mapped_file_open(struct file_viewer viewer, const struct mapping_report *report, struct error *error);

/* Whether a later try may do better after this error code. */
bool mapped_file_fault_may_pass(int code);

/* The root folder in which the report's path holds; -1 if it is gone. */
int mapped_file_open_root(struct file_viewer viewer, const struct mapping_report *report);
