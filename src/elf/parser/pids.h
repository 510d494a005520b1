/* The PIDs that the parser's children have had. The kernel's reports of a child are read late: it may have been
 * replaced by then, and its PID given to another process. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Around a spawn, since its fork is reported before its PID is known. `pid` is 0 if it failed. */
void parser_pids_begin_spawn(void);
void parser_pids_end_spawn(pid_t pid);
/* Before the child is reaped. */
void parser_pids_note_end(pid_t pid);

/* Whether the process that had this PID at this time, on the scale of sample timestamps, was such a child. */
bool parser_pids_has(uint32_t pid, uint64_t time_ns);
