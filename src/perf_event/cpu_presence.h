/* Notices that a CPU has come online, for the first time or again. The kernel ends a CPU's own perf events for good
 * when it goes offline, and a suspend takes all but one offline. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the CPU is online, and has been offline since the last call that was true. `stay` starts as 0. */
bool cpu_has_arrived(unsigned cpu, uint64_t *stay);
