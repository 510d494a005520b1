/* The names and lines of Ruby's frames. A name's file is "" for a method that is written in C. Thread-safe. */
#pragma once

#include "runtime/ruby/methods.h"

/* Reads the target, through the walk's buffer and chain, unless the code is known. False if it is gone by now. */
bool ruby_places_find(struct name_cache *names, struct ruby_objects *objects, struct runtime_walk *walk,
                      const struct ruby_frame *frame, struct cached_name *place);
