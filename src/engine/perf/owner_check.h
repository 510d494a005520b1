/* Proves that a futex is a lock, by finding one of the process's threads recorded as its owner. One thread at a time.
 */
#pragma once

#include "model/wait.h"
#include "process/program.h"

/* All zeros is empty. */
struct owner_check {
    uint64_t found[256]; /* recent owners: the PID above the thread's own id */
};

bool owner_check_finds_thread(struct owner_check *check, const struct program *program, const struct wait *wait);
