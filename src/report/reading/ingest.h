/* Adds the profiles of one input to a recording's open window. */
#pragma once

#include "report/reading/input.h"
#include "report/reading/merge.h"
#include "report/reading/query.h"
#include "report/recording/recording.h"

/* `merge` may be NULL; otherwise it gets the same samples. */
int ingest_profiles(struct recording *recording, const struct input_contents *contents,
                    const struct report_query *query, struct merge *merge, struct error *error);
