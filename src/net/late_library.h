/* Shared libraries that are loaded only once an option needs them. libcurl and libmicrohttpd bring TLS stacks that
 * would otherwise cost every run several megabytes and milliseconds. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* For lists of the form X(function): a table's member, and its name. */
#define LATE_FUNCTION_MEMBER(name) __typeof__(name) *(name);
#define LATE_FUNCTION_NAME(name) #name,

/* Loads the first of `files` that exists, and fills `table` with one pointer for each of `functions`. Both lists end
 * in NULL. The library stays for the life of the process, since TLS libraries cannot be unloaded safely. */
int late_library_load(const char *const *files, const char *const *functions, void *table, struct error *error);
