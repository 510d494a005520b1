/* What perf events this process may open, found by opening them, and how to get more. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct perf_access {
    bool kernel;             /* samples of time in the kernel */
    bool node;               /* events for a whole CPU */
    bool breakpoints;        /* execute breakpoints */
    bool removal_on_exec;    /* events that end at an exec */
    bool hashed_breakpoints; /* what a breakpoint costs does not grow with their number */
};

/* Fails, with the code EPERM and the remedy, if not even events for its own processes are allowed. */
int perf_access_probe(struct perf_access *access, struct error *error);

struct perf_refusal {
    int code;      /* from perf_event_open */
    long paranoia; /* kernel.perf_event_paranoid */
    bool has_seccomp;
};

/* Names the cause and the remedy, and returns -1. */
int perf_access_explain(const struct perf_refusal *refusal, struct error *error);

/* These fail with the remedy too. */
int perf_access_check_node(const struct perf_access *access, struct error *error);
int perf_access_check_process(uint32_t pid, struct error *error);

/* False once it has begun to exit. */
bool perf_access_thread_lives(uint32_t pid, uint32_t tid);

/* Why the stack of a waiting thread of this process cannot be read, and the remedy. */
void perf_access_explain_ptrace(uint32_t pid, struct error *error);
