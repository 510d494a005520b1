/* Bits for jitter and for unique names, not for secrets. Thread-safe. */
#pragma once

#include <stdint.h>

uint64_t random_bits(void);
/* From 0 to just below 1, without a system call. `state` starts as random_bits, or as a test's seed. */
double random_fraction(uint64_t *state);
