/* What a CPU quota or a garbage collector took, for each kind of output. Running out of memory marks the catalog. */
#pragma once

#include <jansson.h>

#include "report/output/words.h"

/* "10% of a CPU (10.0 ms in each 100 ms) on /shop". */
struct words cause_words_quota(const struct catalog *catalog, const struct recorded_quota *quota);

/* The summary's sections; each starts with a blank line. */
void cause_print_summary(const struct recording *recording, FILE *stream);

/* Adds `causes` and `cpu_quotas`. */
void cause_add_json(const struct recording *recording, json_t *root);
