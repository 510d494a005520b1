/* Adds the profiles of one input to a recording's open window. */
#pragma once

#include "report/input.h"
#include "report/merge.h"
#include "report/query.h"
#include "report/recording.h"

/* Finds, before anything is added, the units and values for which an input is to be left out whole. */
int ingest_check(const struct recording *recording, const struct input_contents *contents,
                 const struct report_query *query, struct error *error);

/* `merge` may be NULL; otherwise it gets the same samples. */
int ingest_profiles(struct recording *recording, const struct input_contents *contents,
                    const struct report_query *query, struct merge *merge, struct error *error);
