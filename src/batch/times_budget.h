/* Keeps a batch's times within their share of its bytes, by thinning them without bias. */
#pragma once

#include "pprof/times.h"

/* Encodes `times` into the batch, which has its profiles. It may thin them. */
int times_budget_write(struct times *times, struct batch *batch, struct error *error);

/* Leaves about `max_events`, but one in each list, and no list that is too long for the samples that share it. Each
 * list keeps its weight, and so does each stretch of time on average. False when out of memory. */
bool times_budget_thin(struct profile_times *times, size_t max_events);
