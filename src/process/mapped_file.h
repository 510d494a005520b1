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

/* Whether the file is the report's beyond doubt. A target can put another in its place before it is opened. */
bool mapped_file_is_certain(int fd, const struct mapping_report *report);

/* Whether a later try may do better after this error code. */
bool mapped_file_fault_may_pass(int code);

/* Tells apart the root folders of containers, and one folder in two mount namespaces. All zeros is unknown. */
struct root_key {
    uint64_t mount_id;
    uint64_t inode;
    uint64_t born_ns;
};

struct root_key mapped_file_root_key(int root_fd);

/* The root folder in which the report's path holds; -1 if it is gone. */
int mapped_file_open_root(struct file_viewer viewer, const struct mapping_report *report);
