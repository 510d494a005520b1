/* The user registers that a perf sample and /proc give. */
#pragma once

#include <stdint.h>

#include "base/arch/arch.h"

#if defined(ARCH_X86_64)
#define ARCH_PERF_REGISTER_MASK 0xff01ffULL /* all but the flags and the segments */
#define ARCH_PERF_REGISTER_COUNT 17
#define ARCH_PERF_PC 8
#define ARCH_PERF_FIRST_ARGUMENT 5
#define ARCH_BREAKPOINT_BYTES 8
#define ARCH_CALL_REGISTERS 5, 4, 1, 10, 8, 9 /* of a system call's arguments, by DWARF number */

/* Where a sample has the register with this DWARF number. */
static inline unsigned arch_perf_register(unsigned number)
{
    static const uint8_t places[] = {0, 3, 2, 1, 4, 5, 6, 7};
    return number < sizeof(places) ? places[number] : number + 1;
}

#else
#define ARCH_PERF_REGISTER_MASK ((1ULL << 33) - 1)
#define ARCH_PERF_REGISTER_COUNT 33
#define ARCH_PERF_PC 32
#define ARCH_PERF_FIRST_ARGUMENT 0
#define ARCH_BREAKPOINT_BYTES 4
#define ARCH_CALL_REGISTERS 0, 1, 2, 3, 4, 5

static inline unsigned arch_perf_register(unsigned number)
{
    return number;
}
#endif
