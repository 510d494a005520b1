/* Gives an input's threads that last, are busy or are asked for by a filter their entries in the catalog, before the
 * rest take the room or are folded. */
#pragma once

#include "report/reading/input.h"
#include "report/reading/query.h"
#include "report/recording/recording.h"

void prominent_threads_add(struct recording *recording, const struct input_contents *contents,
                           const struct report_query *query);
