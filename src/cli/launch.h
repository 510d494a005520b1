/* The command that `record` runs. It is forked before Quartet changes anything about its own process, so it has the
 * signal mask, dispositions, limits and descriptors that Quartet was given. It is held until it is being profiled. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct launch {
    pid_t pid; /* 0 without a command */
    int gate_fd;
    const char *name;
    bool writes_erlang_map; /* because Quartet has asked it to */
};

/* `shim_path` may be NULL. Call it while there is only one thread. If Quartet ends first, the command never runs. */
int launch_hold(struct launch *launch, char **arguments, const char *shim_path, uint64_t alloc_interval_bytes,
                struct error *error);

/* Lets it run, and returns once its exec has succeeded or failed. After a failure, it is held again. */
int launch_release(struct launch *launch, struct error *error);

/* Makes it exit without running. Does nothing once it runs. */
void launch_cancel(struct launch *launch);

/* Removes the files that it wrote only for Quartet. */
void launch_tidy(const struct launch *launch);

/* The exit status that passes on this wait status. For a death by signal, Quartet dies of the same instead. */
int launch_pass_on(int wait_status);
