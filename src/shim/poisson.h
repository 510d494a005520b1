/* The arithmetic of sampling each allocated byte with the same small chance. In fixed point, so that the program's
 * floating-point flags stay as they were. A mean of 1 samples everything. */
#pragma once

#include <stdint.h>

#define POISSON_MAX_MEAN (UINT64_C(1) << 30)

/* A bijection whose output looks random. */
uint64_t poisson_scramble(uint64_t value);

/* Advances a generator. Any state is valid. */
uint64_t poisson_random(uint64_t *state);

/* Which byte, counted from 1, is the next to be sampled. */
uint64_t poisson_gap(uint64_t mean, uint64_t random);

/* `size` divided by the chance that a block of that size is sampled. `random` rounds it without bias. */
uint64_t poisson_weight(uint64_t mean, uint64_t size, uint64_t random);

/* Remembers the last weight, since the blocks that are sampled most often are buffers of one size. For one mean and
 * one thread; all zeros is empty. */
struct poisson_weigher {
    uint64_t size_and_weight;
};

uint64_t poisson_weigher_weight(struct poisson_weigher *weigher, uint64_t mean, uint64_t size, uint64_t random);
