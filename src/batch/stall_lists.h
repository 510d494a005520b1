/* The parts of batch.json that name single events: deadlocks, the longest waits and runs, and the titles that tell
 * processes of one name apart. */
#pragma once

#include <jansson.h>

#include "batch/wait_classifier.h"

void stall_lists_add(json_t *manifest, const struct closed_window *closed, struct wait_classifier *classifier,
                     bool *failed);
