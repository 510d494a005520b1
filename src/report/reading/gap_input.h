/* Adds to a recording what one input did not measure. */
#pragma once

#include "report/reading/input.h"
#include "report/reading/query.h"
#include "report/recording/recording.h"

/* After the input's profiles, which tell the processes that the query selects. */
void gap_input_add(struct recording *recording, const struct input_contents *contents,
                   const struct report_query *query);
