/* What is known of the code of all Ruby processes. Its names and lines are kept once, however many have loaded it.
 * Starts afresh when full. Thread-safe. */
#pragma once

#include "runtime/ruby/methods.h"

struct ruby_places;

struct ruby_places *ruby_places_new(size_t max_bytes);
void ruby_places_free(struct ruby_places *places); /* accepts NULL */

/* A number for a program's settings that no other has had. */
uint64_t ruby_places_next_serial(struct ruby_places *places);

/* Reads the target, through the walk's buffer and chain, unless the code is known. False if it is gone by now. */
bool ruby_places_find(struct ruby_places *places, struct ruby_objects *objects, struct runtime_walk *walk,
                      const struct ruby_frame *frame, struct ruby_place *place);
