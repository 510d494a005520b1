#include "shim/poisson.h"

#define FRACTION_BITS 32
#define ONE (UINT64_C(1) << FRACTION_BITS)
#define LN_2 UINT64_C(2977044472)

/* A block this many times the mean is missed less than once in 2^32. */
#define CERTAIN_RATIO 23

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

/* -log2(fraction / 2^64). Squaring doubles a logarithm, so each square shows its next bit. */
static uint64_t negative_log2(uint64_t fraction)
{
    int zeros = __builtin_clzll(fraction | 1);
    uint64_t mantissa = ((fraction | 1) << zeros) >> (63 - FRACTION_BITS);
    uint64_t logarithm = 0;
    for (int bit = 0; bit < FRACTION_BITS; bit++) {
        mantissa = multiply(mantissa, mantissa);
        uint64_t carry = mantissa >> (FRACTION_BITS + 1);
        mantissa >>= carry;
        logarithm = logarithm << 1 | carry;
    }
    return (uint64_t)(zeros + 1) * ONE - logarithm;
}

uint64_t poisson_gap(uint64_t mean, uint64_t random)
{
    if (mean == 1)
        return 1;
    return multiply(multiply(negative_log2(random), LN_2), mean) + 1;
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
