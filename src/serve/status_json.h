/* A profiler's status as JSON. Each function returns a new reference, or NULL when out of memory. */
#pragma once

#include <jansson.h>

#include "profiler/profiler.h"

json_t *status_json(struct profiler *profiler);

/* With anything that is not valid text replaced. */
json_t *status_json_text(const char *text);
