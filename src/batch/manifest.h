/* Writes batch.json. */
#pragma once

#include "base/error.h"
#include "batch/wait_classifier.h"
#include "model/batch.h"

/* The batch has its times and profiles already. */
int manifest_write(struct batch *batch, const struct closed_window *closed, struct wait_classifier *classifier,
                   const struct profiler_counters *counters, struct error *error);
