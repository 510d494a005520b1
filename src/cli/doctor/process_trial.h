/* Records a running process for a moment, so that `doctor` has the very gaps that a recording has. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/* The `coverage` of that recording's batch.json, or NULL. `shim_path` may be NULL. */
json_t *process_trial_run(uint32_t pid, const char *engine, const char *shim_path, struct error *error);
