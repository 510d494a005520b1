/* The records of one Go program, and how far they have been reported. They outlast the program until its last window
 * has closed. Thread-safe. */
#pragma once

#include "runtime/go/records.h"
#include "runtime/runtime.h"

/* What has been learnt from a file with Go code. */
struct go_module {
    struct runtime_module base;
    struct go_file *table; /* NULL if it is of an unknown kind */
    struct go_variables variables;
};

struct go_process;

/* Holds the program, and from now on keeps its gaps and `runtime`'s source of allocations up to date. Reads nothing
 * yet. */
struct go_process *go_process_new(const struct runtime_candidate *candidate, struct runtime *runtime,
                                  struct go_budget *budget);
struct go_process *go_process_hold(struct go_process *process);
void go_process_release(struct go_process *process); /* accepts NULL */

/* Learns which profiles are on and, of a program that was there before it was followed, the counts to start from. */
void go_process_read_first(struct go_process *process);
/* Reads the records, in case the program ends before the window does. Returns whether it keeps any. */
bool go_process_read(struct go_process *process);

enum go_process_state {
    GO_PROCESS_RUNNING,
    GO_PROCESS_ENDED,
    GO_PROCESS_REPORTED, /* it has ended, and has nothing more to tell */
};

/* Also lets go of a program that has ended. Does not wait: a process that is being read counts as running. */
enum go_process_state go_process_check(struct go_process *process);

/* 0 unless it has exited. */
uint64_t go_process_exit_ns(struct go_process *process);

/* See runtime_ops.add_records. */
struct go_report {
    struct runtime_symbols *symbols;
    enum profile_kind kind;
    const struct window *window;
    bool peek;
    struct sample_set *set;
    uint64_t last_exit_ns; /* of any Go program */
};

/* `lead_ns` is how long before the next window's end its records should be read, or 0 if the end is soon enough. */
bool go_process_report(struct go_process *process, const struct go_report *report, uint64_t *lead_ns);
