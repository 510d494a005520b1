/* The `coverage` list of batch.json. */
#pragma once

#include <jansson.h>

#include "model/coverage.h"

/* Has an entry for each gap and each of `profiles` that it affects. */
json_t *coverage_list_json(const struct coverage *coverage, unsigned profiles, bool *failed);
