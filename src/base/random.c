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
