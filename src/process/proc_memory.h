/* The kernel's counts of a process's memory. Reading them takes none of the process's locks. */
#pragma once

#include "model/process_memory.h"

bool proc_machine_has_swapped(void);

/* False for a kernel thread, and for a process that has ended. `with_swap` costs several times as much. */
bool proc_read_memory(uint32_t pid, bool with_swap, struct memory_reading *reading);
