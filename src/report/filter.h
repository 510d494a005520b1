/* Applies a query's filters. */
#pragma once

#include <jansson.h>

#include "pprof/pprof.h"
#include "report/catalog.h"
#include "report/query.h"

bool filter_passes_thread(const struct report_query *query, const struct catalog *catalog, uint32_t thread);
bool filter_passes_stack(const struct report_query *query, const struct catalog *catalog, uint32_t stack);

/* A label that the sample lacks may be one of its batch. `manifest` may be NULL. */
bool filter_passes_labels(const struct report_query *query, const struct pprof *profile,
                          const struct pprof_sample *sample, const json_t *manifest);
