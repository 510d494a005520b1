/* A unit's table of source files and lines. Its program is run once for all addresses, and no rows are kept. Not
 * thread-safe. */
#pragma once

#include "symbol/dwarf/string_set.h"

/* The parts of a path; each is relative to the one before, unless it is absolute. */
struct source_path {
    string_ticket parts[3];
};

struct source_row {
    uint64_t file;
    uint32_t line;
    bool found;
};

struct line_table;

/* NULL if the unit has no usable table. The unit must outlive it. */
struct line_table *line_table_open(const struct unit *unit, uint64_t offset, string_ticket build_folder);
void line_table_free(struct line_table *table); /* accepts NULL */

/* Fills the rows of those addresses that the table covers. Code below `code_start` was discarded by the linker. */
void line_table_find(const struct line_table *table, uint64_t code_start, const uint64_t *addresses, size_t count,
                     struct source_row *rows);

/* Accepts a NULL table. */
struct source_path line_table_path(const struct line_table *table, uint64_t file, struct string_set *strings);
