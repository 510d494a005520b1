/* What `record` and `agent` share: a profiler and its services, from the start to the last delivery. */
#pragma once

#include "cli/console.h"
#include "cli/signal_watch.h"
#include "serve/services.h"

struct run {
    struct system_clock clock;
    struct signal_watch signals;
    struct log *log;
    struct profiler *profiler;
    struct services *services;
    bool has_flushed;
};

/* Whether the options make sense together. It reports a failure itself. */
int run_check_options(const struct options *options);

/* Takes over the signals, and creates the profiler without starting it. The run must stay where it is. After a
 * failure there is nothing to close. */
int run_open(struct run *run, const struct options *options, struct log *log, pid_t launched_pid, char *const *command,
             const char *shim_path, struct error *error);
int run_start(struct run *run, struct error *error);

/* Whether profiling has ended, a signal asks for that, or `also_fd` (or -1) is readable, within `timeout_ns`. */
bool run_wait(struct run *run, uint64_t timeout_ns, int also_fd);

int run_flush(struct run *run, struct error *error);

/* Frees all but the signal watch, which a launched command still needs. True if the profiler had to stay, because
 * the flush gave up on a batch that is still being built: the process must then end with _exit. */
bool run_release(struct run *run);
void run_close(struct run *run);
