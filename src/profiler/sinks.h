/* The delivery that the options ask for. */
#pragma once

#include "deliver/delivery.h"
#include "options/options.h"

/* Where batches are written, or NULL if nowhere. */
const char *sinks_output_folder(const struct options *options);

struct delivery *sinks_open(const struct options *options, struct log *log, struct clock *clock, struct error *error);
