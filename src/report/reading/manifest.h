/* Adds what a batch.json says to a recording. A part that is missing or of the wrong type counts as empty. */
#pragma once

#include <jansson.h>

#include "report/reading/query.h"
#include "report/recording/recording.h"

/* The host, the counters and the processes' titles, which filters need before the profiles are added. */
void manifest_add_facts(struct recording *recording, const json_t *manifest);

/* Deadlocks and the longest waits and runs. After the profiles, which tell the modules of their functions. */
void manifest_add_stalls(struct recording *recording, const json_t *manifest, const struct report_query *query);

/* Accepts NULL. */
bool manifest_has_idle_labels(const json_t *manifest);
