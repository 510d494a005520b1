#pragma once

#include <stdint.h>

/* The longest that the kernel leaves a running thread's count of CPU time as it is: one tick, or a second on a machine
 * with CPUs that have none. */
uint64_t cpu_count_lag_ns(void);
