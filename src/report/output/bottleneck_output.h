/* The waits for other threads, in the summary and in JSON. */
#pragma once

#include <jansson.h>

#include "report/report.h"

/* Starts with a blank line, or prints nothing. */
void bottleneck_output_print(struct report *report, FILE *stream);
json_t *bottleneck_output_describe(struct report *report);
