/* Bits for jitter and for unique names, not for secrets. Thread-safe. */
#pragma once

#include <stdint.h>

uint64_t random_bits(void);
