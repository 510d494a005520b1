#include "shim/poisson.h"

#define FRACTION_BITS 32
#define ONE (UINT64_C(1) << FRACTION_BITS)
#define LN_2 UINT64_C(2977044472)

/* A block this many times the mean is missed less than once in 2^32. */
#define CERTAIN_RATIO 23
#define LEAST_KEPT_WEIGHT (UINT64_C(1) << 19)

static uint64_t multiply(uint64_t left, uint64_t right)
{
    return (uint64_t)(((unsigned __int128)left * right) >> FRACTION_BITS);
}

uint64_t poisson_scramble(uint64_t value)
{
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

uint64_t poisson_random(uint64_t *state)
{
    *state += UINT64_C(0x9e3779b97f4a7c15);
    return poisson_scramble(*state);
}

/* -ln(fraction / 2^64), from ln m = 2 (z + z^3/3 + z^5/5 + ...) with z = (m - 1) / (m + 1), which is below 1/3. */
static uint64_t negative_log(uint64_t fraction)
{
    int zeros = __builtin_clzll(fraction | 1);
    uint64_t mantissa = ((fraction | 1) << zeros) >> (63 - FRACTION_BITS);
    uint64_t z = ((mantissa - ONE) << FRACTION_BITS) / (mantissa + ONE);
    uint64_t square = z * z >> FRACTION_BITS;
    uint64_t series = 0;
#pragma GCC unroll 8
    for (uint64_t power = 17; power > 1; power -= 2)
        series = (series + ONE / power) * square >> FRACTION_BITS;
    uint64_t whole = (uint64_t)(zeros + 1) * LN_2, part = 2 * (z + (z * series >> FRACTION_BITS));
    return whole > part ? whole - part : 0;
}

uint64_t poisson_gap(uint64_t mean, uint64_t random)
{
    if (mean == 1)
        return 1;
    return multiply(negative_log(random), mean) + 1;
}

/* f(x) = (1 - e^-x) / x, from its series near 0 and from f(2x) = f(x) - x f(x)^2 / 2. */
static uint64_t chance_per_ratio(uint64_t ratio)
{
    int halvings = 12;
    uint64_t small = ratio >> halvings;
    uint64_t result = ONE - small / 2 + multiply(small, small) / 6;
    for (; halvings > 0; halvings--)
        result -= multiply(multiply(ratio >> halvings, result), result) / 2;
    return result;
}

uint64_t poisson_weight(uint64_t mean, uint64_t size, uint64_t random)
{
    if (mean == 1 || size / mean >= CERTAIN_RATIO)
        return size;
    uint64_t divisor = chance_per_ratio(size / mean * ONE + size % mean * ONE / mean);
    uint64_t weight = (mean * ONE + random % divisor) / divisor;
    return weight > size ? weight : size;
}

/* The rounding is kept too, so only for weights that it changes by two millionths at most. One word holds both
 * halves, so that a signal handler cannot come between them. */
uint64_t poisson_weigher_weight(struct poisson_weigher *weigher, uint64_t mean, uint64_t size, uint64_t random)
{
    uint64_t last = __atomic_load_n(&weigher->size_and_weight, __ATOMIC_RELAXED);
    if (last && last >> 32 == size)
        return (uint32_t)last;
    uint64_t weight = poisson_weight(mean, size, random);
    if (weight >= LEAST_KEPT_WEIGHT && weight <= UINT32_MAX)
        __atomic_store_n(&weigher->size_and_weight, size << 32 | weight, __ATOMIC_RELAXED);
    return weight;
}
