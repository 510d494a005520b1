/* Copies the current thread's context in the kernel, while it is what the sample saw. */
#pragma once

#include "runtime/otel/record.h"

#define RUNTIME_BEGIN otel_copy_record
