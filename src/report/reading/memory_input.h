/* Reads a batch's `memory`, after its profiles. Running out of memory marks the catalog. */
#pragma once

#include <jansson.h>

#include "report/reading/query.h"
#include "report/recording/recording.h"

void memory_input_add(struct recording *recording, const json_t *manifest, const struct report_query *query);
