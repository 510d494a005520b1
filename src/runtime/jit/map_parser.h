/* Parses a piece of a perf map or a jitdump, in the parser. It keeps nothing between pieces. Thread-safe. */
#pragma once

#include "runtime/jit/map_table.h"

/* The table has room for MAP_TABLE_MAX_BYTES. Returns how many bytes of it are filled. */
size_t map_parser_parse(const struct map_piece *piece, struct map_table *table);
