/* The names of PHP functions, by their identities (chain.h). A name's function is "" for the code of a file or of an
 * eval, and its file is "" for a function that is written in C. Thread-safe. */
#pragma once

#include "runtime/name_cache.h"
#include "runtime/php/chain.h"

void php_functions_take_notes(struct name_cache *names, uint64_t realm, const uint64_t *words, size_t count);

/* Reads the target if need be, with the walk's state and buffer. */
bool php_functions_find(struct name_cache *names, struct runtime_walk *walk, const struct php_frame *frame,
                        struct cached_name *place);
