/* Tells a language's standard library and installed packages from the user's own code. */
#pragma once

#include <stdbool.h>

/* `file` and `module` are whole paths, or "". */
bool packages_hold(const char *function, const char *file, const char *module);
