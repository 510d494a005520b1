/* What a summary needs to know of the command that prints it. */
#pragma once

#include "options/options.h"

/* The width of the terminal behind the descriptor, or 0. */
size_t summary_columns(int fd);

/* The arguments that read the same input again, quoted for a shell. `paths` ends with NULL.
 * NULL if a path cannot be read twice, or without memory. */
char *summary_arguments(const struct options *filters, const char *const *paths);
