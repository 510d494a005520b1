/* What holds for the names of functions in every language. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether the glob matches the name or, for one of several overloads, the name without its parameters. */
bool function_name_matches(const char *glob, const char *name);

/* Copies it. One that does not fit keeps both ends, which say what and where it is, around a hash of the whole. */
void function_name_shorten(char *output, size_t output_bytes, const char *name);

/* Removes, in place, the addresses and counters that a runtime puts in the names of code that it generates. */
void function_name_make_stable(char *name);
