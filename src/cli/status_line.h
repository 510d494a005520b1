/* The one line that `record` keeps current on a terminal. */
#pragma once

#include "profiler/profiler.h"

void status_line_format(char *line, size_t line_bytes, struct profiler *profiler, uint64_t elapsed_ns);
