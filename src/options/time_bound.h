/* The values of --from and --to. */
#pragma once

#include "base/error.h"
#include "report/reading/query.h"

/* "30s" after the start, "-5m" before the end, or a time such as "14:05:07.250" or "2026-03-01T14:05:00Z", in UTC
 * unless it has an offset. */
int time_bound_parse(const char *text, struct time_bound *bound, struct error *error);
int time_bound_check(const char *text, struct error *error);
