/* The summary and the page at the end of `record`. While it records, this only keeps references to batches. */
#pragma once

#include "cli/console.h"
#include "cli/page_server.h"
#include "profiler/profiler.h"

struct record_report;

/* Before the profiler starts. */
struct record_report *record_report_new(struct profiler *profiler, struct console *console, struct error *error);
/* Accepts NULL. After record_report_print, or once the profiler is gone. */
void record_report_free(struct record_report *ending);

/* After the flush. Prints the summary on standard error, unless `cancel_fd` ends a long read. A failure is only
 * a warning. */
void record_report_print(struct record_report *ending, struct profiler *profiler, int cancel_fd);

/* With --serve, starts serving unless it has, and says whether it serves. */
bool record_report_serve(struct record_report *ending);
