/* Finds a file's units by the code that they cover, or by an offset within them. It reads only as much as the questions
 * need. Not thread-safe. */
#pragma once

#include "base/array.h"
#include "symbol/dwarf/sections.h"

/* Zero but for the first two members is an empty index. */
struct unit_index {
    struct sections *sections;
    uint64_t code_start; /* ranges below it are of code that the linker discarded */
    ARRAY_OF(struct unit_range) ranges;
    ARRAY_OF(uint32_t) limits; /* of the units so far, in order */
    bool aranges_read;
    bool units_scanned;
};

void unit_index_clear(struct unit_index *index);
size_t unit_index_bytes(const struct unit_index *index);

bool unit_index_find_address(struct unit_index *index, uint64_t address, uint64_t *unit_offset);
bool unit_index_find_offset(struct unit_index *index, uint64_t offset, uint64_t *unit_offset);
