/* What the agent and the parser exchange about a perf map or a jitdump. The agent reads the file, since it may stall,
 * and sends it in pieces. The parser answers with where in the piece each function's text lies. So the agent indexes a
 * map without interpreting a byte of it, and the parser can be replaced between any two pieces.
 *
 * The Erlang VM compiles all that it loads, and lists 200,000 functions of which few ever run. So its map is indexed by
 * runs: lines of one module, for code without a gap. A run is parsed again when an address in it needs a name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

#define MAP_PIECE_BYTES (32 * KIB)
#define MAP_SYMBOL_MAX_BYTES 1023 /* the rest is cut */
#define MAP_RUN_MAX_BYTES (8 * KIB)

_Static_assert(MAP_SYMBOL_MAX_BYTES <= MAP_PIECE_BYTES / 2, "a piece holds all that is kept of a symbol");

/* What a piece begins with. */
enum map_place {
    /* In a perf map. */
    MAP_AT_LINE,
    MAP_IN_LONG_LINE, /* which is longer than a piece, and is skipped */
    /* In a jitdump. */
    MAP_AT_HEADER,
    MAP_AT_RECORD,
    MAP_AT_UNTIMED_RECORD, /* its clock is not that of samples */
};

struct map_piece {
    uint16_t place;
    uint16_t by_runs; /* each entry is to be a run, with its whole lines as the function */
    uint32_t size;
    char bytes[MAP_PIECE_BYTES];
};

struct map_entry {
    uint64_t start;
    uint64_t time_ns;
    uint32_t size;
    uint32_t line;
    uint16_t text_offset; /* of the function, then one byte and the file, if there is one */
    uint16_t function_bytes;
    uint16_t file_bytes;
    uint16_t is_anonymous;
};

struct map_table {
    uint64_t taken; /* how far to move on, which may be past the piece; 0 waits for more to be written */
    uint32_t place; /* there */
    uint32_t count;
    struct map_entry entries[];
};

#define MAP_TABLE_MAX_BYTES(piece_bytes) \
    (sizeof(struct map_table) + (piece_bytes) / (sizeof("1 1 f\n") - 1) * sizeof(struct map_entry))

static inline size_t map_text_bytes(size_t function_bytes, size_t file_bytes)
{
    return function_bytes + (file_bytes ? 1 + file_bytes : 0);
}

/* Whether a reply of `size` bytes is a table that could have come from this piece. */
bool map_table_is_sound(const struct map_table *table, size_t size, const struct map_piece *piece);
