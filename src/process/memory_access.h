/* Whether a process's memory may be read, and what to do if not. Thread-safe. */
#pragma once

#include "process/program.h"

/* What Yama's setting and the process's owner leave to the user. */
const char *memory_access_remedy(uint32_t pid);
/* Whether it is Yama that refuses, as opposed to the kernel's own rules. */
bool memory_access_is_yama(uint32_t pid);

/* Gives the program the gaps of a refusal. */
void memory_access_note_refusal(struct program *program);
/* Only for the tracker. Tries a read, and does that if it is refused. */
void memory_access_check(struct program *program);
