/* Before 3.11 a code object knows only its bare name. The qualified one is in its function, or among the constants of
 * the code that makes that function, and both are searched for from the frame's globals. */
#pragma once

#include "runtime/python/objects.h"

/* Replaces the bare `name` if the search comes upon this very code object. The reader's limit bounds it. */
void python_qualify_name(struct python_reader *reader, uint64_t code, uint64_t globals, char *name, size_t name_bytes);
