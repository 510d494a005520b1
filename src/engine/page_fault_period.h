/* How many page faults one sample of them stands for. */
#pragma once

#include <stdint.h>

uint64_t page_fault_period(uint64_t interval_bytes);
