/* Reads a running process as the profiler would, and records it for a moment. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/* {"pid", "name", "runtime", "checks", "files", "notes", "coverage"}, or NULL. `engine` and `shim_path` may be NULL. */
json_t *process_check_run(uint32_t pid, const char *engine, const char *shim_path, struct error *error);
