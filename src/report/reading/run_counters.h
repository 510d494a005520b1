/* A batch's `counters.profiler` counts from the start of its run. This finds what each batch added. */
#pragma once

#include <stdbool.h>

#include "report/reading/input.h"

/* The inputs are in order of time, and may be of any number of hosts and runs. False when out of memory. */
bool run_counters_subtract(struct report_input *inputs, size_t count);
