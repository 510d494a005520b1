/* Reads what a sampled frame was running, and names it as Ruby 3.4's backtraces do: Cart#total, Cart.load, "block in
 * Cart#total". */
#pragma once

#include "runtime/name_cache.h"
#include "runtime/ruby/lines.h"
#include "runtime/ruby/objects.h"

/* As a sample saw it. Either the method or the body may be 0. */
struct ruby_frame {
    uint64_t method; /* with its witness */
    uint64_t body;
    uint32_t method_cookie;
    uint32_t body_cookie;
    uint32_t pc; /* the low half */
    bool is_entry;
};

/* Decodes the frame at `*word`, and moves on. False after the last. */
bool ruby_frame_next(const struct runtime_walk *walk, size_t *word, struct ruby_frame *frame);

/* Sets all of the place but its line; its number is the low half of the code's address. False if the code is gone by
 * now. The caller clears the lines either way. */
bool ruby_method_read(struct ruby_objects *objects, struct runtime_walk *walk, const struct ruby_frame *frame,
                      struct cached_name *place, ruby_lines *lines);
