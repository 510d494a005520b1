/* What the parser gives up before it sees a file. None of it can be undone. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Before there are threads: its user, its capabilities, memory beyond `max_bytes`, and outliving its parent. */
int sandbox_drop_privileges(size_t max_bytes, struct error *error);

/* Leaves the calling thread only the system calls that work on its memory and on the descriptors that it is sent. */
int sandbox_filter_calls(struct error *error);
