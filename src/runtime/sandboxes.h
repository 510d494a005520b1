/* The programs that run a kernel of their own, whose processes this kernel does not know. */
#pragma once

#include "model/coverage.h"

/* NULL unless the executable is one of them. */
const struct coverage_gap *sandbox_gap(const char *executable_path);
