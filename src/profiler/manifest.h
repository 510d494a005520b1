/* Writes batch.json. */
#pragma once

#include "profiler/batch_builder.h"

/* The batch has its times and profiles already. */
int manifest_write(struct batch *batch, const struct closed_window *closed, const struct batch_settings *settings,
                   const struct profiler_counters *counters, struct error *error);
