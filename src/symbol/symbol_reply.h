/*
 * The table in which the parser returns symbols
 *
 *   header | lines | strings
 *
 * The lines of one address lie together, the innermost first. Strings end with a NUL, are numbered from 1 in their
 * order, and are stored once however many lines use them; 0 stands for none. A reply has a bounded size, so it may
 * leave addresses out, and the symbolizer then asks for those again.
 *
 * The writer runs in the parser. The reader runs in the agent, and assumes that a file has taken the parser over.
 */
#pragma once

#include <stdint.h>

#include "base/macros.h"
#include "elf/symbol_table.h"
#include "symbol/symbol_trouble.h"

#define SYMBOL_REPLY_MAX_BYTES MIB
/* Cleaning makes a text three times as long at most. */
#define SYMBOL_REPLY_MAX_TEXT_BYTES (3 * KIB)
#define SYMBOL_REPLY_MAX_SYSTEM_NAME_BYTES (3 * SYMBOL_NAME_MAX_BYTES)

struct symbol_reply_header {
    uint64_t kept_bytes; /* by the reader, until the next request */
    uint32_t trouble;
    uint32_t line_count;
};

struct symbol_reply_line {
    uint32_t address_index;
    uint32_t function;
    uint32_t system_name;
    uint32_t file;
    uint32_t line;
    uint32_t start_line;
};
