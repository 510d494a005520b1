/* Turns the linker's names into those that people know. */
#pragma once

#include <stddef.h>

#define READABLE_NAME_BYTES 1024

/* Demangles C++ and Rust, without parameter lists and hashes, and drops the suffixes of a compiler's copies of a
 * function (.cold, .isra.0), so that they add up under one name. A longer name loses its middle. */
void readable_name(const char *system_name, char name[READABLE_NAME_BYTES]);
/* The same with a C++ function's parameters. */
void readable_name_with_parameters(const char *system_name, char name[READABLE_NAME_BYTES]);
