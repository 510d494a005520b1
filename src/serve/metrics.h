/* The Prometheus text format. docs/metrics.md lists the series. */
#pragma once

#include <stdio.h>

#include "profiler/profiler.h"

void metrics_write(FILE *out, struct profiler *profiler);
