/* Stands for code that has no readable file. It names each address by its page: "name+0xpage", or all of
 * them alike where the code is generated. */
#pragma once

#include "model/code_source.h"

/* NULL when out of memory. */
struct code_source *nameless_source_new(const char *path);
/* Whether a mapping of this path is only memory. A JIT compiler that keeps writing and running apart maps one piece of
 * shared memory twice. */
bool nameless_source_is_generated(const char *path);
