/* Reads what a sampled frame was running, and names it as Ruby 3.4's backtraces do: Cart#total, Cart.load, "block in
 * Cart#total". */
#pragma once

#include "runtime/ruby/lines.h"
#include "runtime/ruby/objects.h"
#include "runtime/runtime_symbols.h"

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

struct ruby_place {
    char function[RUNTIME_NAME_MAX_BYTES];
    char file[RUNTIME_NAME_MAX_BYTES]; /* empty for a method that is written in C */
    uint32_t first_line;
    uint32_t line;
};

/* All zeros is empty. */
struct ruby_code {
    uint32_t start; /* the low half of its address */
    ruby_lines lines;
};

/* Sets all of the place but its line. False if the code is gone by now. The caller clears the lines either way. */
bool ruby_method_read(struct ruby_objects *objects, struct runtime_walk *walk, const struct ruby_frame *frame,
                      struct ruby_place *place, struct ruby_code *code);
