/* The one confined process that parses targets' files; see elf/parser.h. It belongs to the whole program, and not to a
 * profiler. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/log.h"
#include "model/counters.h"

#define PARSER_CHILD_ARGUMENT "--confined-parser"
#define PARSER_CHILD_NAME "quartet-parser"

/* Runs this program again, whose main must hand PARSER_CHILD_ARGUMENT's successor to parser_child_main. From then on,
 * requests go to a child. */
int parser_child_start(size_t max_bytes, struct error *error);
/* Ends it. No request may be under way, and no state kept. */
void parser_child_stop(void);
_Noreturn void parser_child_main(const char *argument);

/* Where its failures are told and counted, until the next call. Both may be NULL. */
void parser_child_report_to(struct log *log, struct profiler_counters *counters);

/* 0 while there is none. */
pid_t parser_child_pid(void);
