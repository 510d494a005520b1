/* Loads the allocation sampler into one running program. With the rest of this folder, the only code that stops a
 * target or writes to it. */
#pragma once

#include "inject/refusal.h"
#include "process/program.h"

struct injection_settings {
    uint64_t interval_bytes;
    uint64_t deadline_ns; /* of clock_monotonic_ns */
};

struct injection_report {
    unsigned stops;           /* 0 if the program had a working sampler already */
    uint64_t longest_stop_ns; /* from asking a thread to stop until it had left the stub: an upper bound */
};

/* Also finishes what an earlier call, or an earlier Quartet, has left half done. */
enum refusal injection_run(struct program *program, const struct injection_settings *settings,
                           struct injection_report *report);
