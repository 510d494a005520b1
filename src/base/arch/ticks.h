/* The processor's own counter, which some runtimes time their waits with. */
#pragma once

#include <stdint.h>

#include "base/arch/arch.h"

/* 0 where no runtime is known to use it. */
static inline uint64_t arch_ticks(void)
{
#ifdef ARCH_X86_64
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}
