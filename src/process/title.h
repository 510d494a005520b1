/* What may be kept of the title that a process writes over its command line, which can hold any secret. */
#pragma once

#include "process/program.h"

/* The role that a known server has put in its title, or "". It is a constant, so no word of the target's passes. */
const char *title_role(const char *executable_path, const char *title);
/* The same for a running process. */
const char *title_read_role(const struct program *program);

/* Whether the process has written a title over its command line. */
bool title_is_set(struct process_access *access);

/* Most ways to set a title also make its first 15 bytes the name of the process. Cuts such a name after its first
 * space, which stays as the mark of that. */
void title_cut_name(uint32_t pid, struct process_access *access, char name[TASK_NAME_BYTES]);
/* The same, without the mark, for a name that a thread has or has inherited. `process` is NULL if it is unknown. */
void title_cut_thread_name(const struct process_identity *process, uint32_t tid, char name[TASK_NAME_BYTES]);
