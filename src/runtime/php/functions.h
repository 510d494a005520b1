/* The names of PHP functions, by their identities (chain.h). One for all programs; thread-safe. */
#pragma once

#include "runtime/php/chain.h"

struct php_functions;

struct php_place {
    char function[2 * PHP_NAME_BYTES + 2]; /* "" for the code of a file or of an eval */
    char file[PHP_FILE_BYTES];             /* "" for a function that is written in C */
    uint32_t first_line;
};

struct php_functions *php_functions_new(size_t max_bytes);
void php_functions_free(struct php_functions *functions); /* accepts NULL */

/* A realm for one program's walks on the host, unlike all others and the kernel's. */
uint64_t php_functions_new_realm(struct php_functions *functions);

void php_functions_take_notes(struct php_functions *functions, uint64_t realm, const uint64_t *words, size_t count);

/* Reads the target if need be, with the walk's state and buffer. */
bool php_functions_find(struct php_functions *functions, struct runtime_walk *walk, const struct php_frame *frame,
                        struct php_place *place);
