/* Gives up what a profiler does not need. For the executable only: the library's host keeps what it has. */
#pragma once

#include "base/error.h"
#include "base/log.h"
#include "options/options.h"

/* Capabilities belong to each thread, and children inherit them. So call this before any thread starts, and after the
 * fork of a launched command. */
int privileges_drop(const struct options *options, bool has_command, struct log *log, struct error *error);
