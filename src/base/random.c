#include "base/random.h"

#include <sys/random.h>

#include "base/clock.h"

uint64_t random_bits(void)
{
    uint64_t bits;
    /* The pool may not be ready early in a boot, and a seccomp filter may refuse the call. */
    if (getrandom(&bits, sizeof(bits), GRND_NONBLOCK) != sizeof(bits))
        bits = clock_monotonic_ns() * 0x9e3779b97f4a7c15ULL;
    return bits;
}

/* SplitMix64. */
double random_fraction(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}
