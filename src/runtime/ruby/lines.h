/* The lines of an instruction sequence. Ruby has an entry for each stretch of instructions, and finds it by counting
 * the bits up to an instruction in an index that has a bit where each stretch begins. */
#pragma once

#include "base/array.h"
#include "runtime/ruby/frames.h"

struct ruby_line {
    uint32_t first_word;
    uint32_t line;
};

typedef ARRAY_OF(struct ruby_line) ruby_lines;

/* For the body that is in the walk's buffer. Where the table is too long, its end has the line 0. */
bool ruby_lines_read(ruby_lines *lines, const struct runtime_walk *walk);
/* 0 if there is none. */
uint32_t ruby_line_at(const struct ruby_line *lines, size_t count, uint32_t word);
