/* Finds all of a large function's code. A compiler moves its cold paths far away, and in a stripped file nothing but
 * the jumps to them says whose they are. */
#pragma once

#include "elf/elf_file.h"

struct code_fragments {
    struct elf_range ranges[8]; /* linked addresses */
    size_t count;
};

void code_fragments_add(struct code_fragments *fragments, struct elf_range range);
/* Adds the function, and what was split off it. */
void code_fragments_add_function(struct code_fragments *fragments, struct elf_file *file, struct elf_range function);
bool code_fragments_hold(const struct code_fragments *fragments, uint64_t address);
/* The same for the function that .eh_frame has around an address. False if it has none. */
bool code_fragments_add_function_at(struct code_fragments *fragments, struct elf_file *file, uint64_t address);
/* The same for those that a function of a few instructions jumps to. */
void code_fragments_add_tail_callee(struct code_fragments *fragments, struct elf_file *file, struct elf_range wrapper);
