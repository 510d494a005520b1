/* What a report says of the times inside its windows. */
#pragma once

#include <stdio.h>

#include "report/report.h"

/* The part of a type's total that a cut took as its window's average. */
double time_output_untimed_share(const struct recording *recording, uint32_t type);

/* A sentence on the types that have a notable such part, or 0. NO_TYPE stands for all. */
uint32_t time_output_untimed_text(const struct recording *recording, uint32_t chosen_type);

/* Members of the page's data, each after a comma; viewer/slices.js describes them. */
void time_output_put_slices(const struct recording *recording, int64_t origin_ns, FILE *stream);
