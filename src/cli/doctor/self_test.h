/* Records a child with the real profiler, and looks for its work in each profile. */
#pragma once

#include <jansson.h>

/* Sets "engine", "profiles" and "notes". Call it while there is only one thread. `shim_path` may be NULL. */
void self_test_run(const char *engine, const char *shim_path, json_t *findings);
