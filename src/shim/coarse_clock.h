/* The time of the kernel's last tick, straight from the vDSO. Of all clocks only this one never falls back on a system
 * call, which a seccomp filter may forbid, nor reads the time-stamp counter, which a process can be denied. */
#pragma once

#include "shim/shim.h"

/* Call while the program starts. False if the process has no vDSO. */
bool coarse_clock_find(void);

/* 0 without one. */
uint64_t coarse_clock_ns(void);
