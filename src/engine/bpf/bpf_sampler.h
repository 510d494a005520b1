/* Samples with BPF programs, which choose the threads, add up their waits and walk their stacks in the kernel. */
#pragma once

#include "engine/sampler.h"

/* The context outlives the sampler. */
struct sampler *bpf_sampler_new(const struct sampler_context *context, struct error *error);
