/* The engine that needs only perf events and /proc. */
#pragma once

#include "engine/sampler.h"

struct sampler *perf_sampler_new(const struct sampler_context *context, struct error *error);

/* What its profiles lack beside those of the BPF engine, with the privileges that it has. */
const char *perf_sampler_limits(struct sampler *base);
