/* What may be kept of the title that a process writes over its command line, which can hold any secret. */
#pragma once

#include "process/program.h"

#define TITLE_BYTES 320

/* The start of a command line. Empty once the process has ended, or if its memory does not answer. */
struct title {
    char text[TITLE_BYTES];
    size_t bytes;
};

/* Can wait for the process, so not for the holder of the tracker's lock. */
void title_read(struct process_access *access, struct title *title);
/* Whether the process has written a title over its command line. */
bool title_is_set(const struct title *title);

/* The role that a known server has put in its title, or "". It is a constant, so no word of the target's passes. */
const char *title_role(const char *executable_path, const char *title);
/* Whether the process is such a server, and its role. */
bool title_may_have_role(uint32_t pid);
const char *title_role_of(uint32_t pid, const struct title *title);

/* Most ways to set a title also make its first 15 bytes the name of the process. Cuts a name that may be such after its
 * first space, which stays as the mark of that. Returns whether it may. */
bool title_cut_name(uint32_t pid, char name[TASK_NAME_BYTES]);
/* Whether a name that was cut has to stay so. The title may have changed again since, so its words are not compared. */
bool title_may_be_in_name(const struct title *title);
/* Cuts, without the mark, a name that a thread has or has inherited. `process` is NULL if it is unknown. */
void title_cut_thread_name(const struct process_identity *process, uint32_t tid, char name[TASK_NAME_BYTES]);
