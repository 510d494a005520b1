/* The sampler's one setting. */
#pragma once

#include <stdint.h>

#define INTERVAL_DEFAULT_BYTES (UINT64_C(512) * 1024)

/* QUARTET_ALLOC_INTERVAL from `environment`, which may be NULL. The default where it is absent, zero or not a size;
 * never above POISSON_MAX_MEAN. */
uint64_t interval_from_environment(char *const *environment);
