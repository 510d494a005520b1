/* Processes that slip away from their events. One thread at a time.
 *
 * An exec that leaves a process not dumpable, as that of a setuid or setcap file does, makes the kernel report an exit
 * and take away the thread's own events, whoever opened them. An ordinary user cannot open new ones on it, nor on a
 * process that has made itself not dumpable. */
#pragma once

#include "base/hash_table.h"
#include "engine/config.h"
#include "process/program.h"

struct escapes {
    const struct engine_config *config;
    ARRAY_OF(struct process_identity *) lost; /* some of those that were given up, while they run */
    struct hash_table settled;                /* PIDs that need no further check */
};

struct escapes escapes_make(const struct engine_config *config);
void escapes_clear(struct escapes *escapes);

/* Whether the exit of its first thread was reported though that runs on, and nothing has been done about it. */
bool escapes_has_escaped(struct escapes *escapes, const struct program *program);
/* For one that has ended, where only its own events could report its mappings. */
bool escapes_had_escaped(const struct program *program);

/* Both settle the process, and the second says that it is lost unless it was settled before. */
void escapes_settle(struct escapes *escapes, uint32_t pid);
void escapes_give_up(struct escapes *escapes, uint32_t pid, const char *comm); /* `comm` may be NULL */
void escapes_forget(struct escapes *escapes, uint32_t pid);
/* Repeats the gaps of those that were given up. Due about once a second. */
void escapes_review(struct escapes *escapes);
