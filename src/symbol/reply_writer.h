/* Builds the table of symbol_reply.h, in the parser. Not thread-safe. All zeros is an empty table. */
#pragma once

#include "base/intern_table.h"
#include "elf/parser.h"
#include "model/code_source.h"
#include "symbol/symbol_reply.h"

struct reply_writer {
    ARRAY_OF(struct symbol_reply_line) lines;
    struct intern_table strings;
    size_t string_bytes;
    unsigned trouble; /* of enum symbol_trouble */
};

/* A code_visitor whose context is a writer. Cleans the text, and leaves out an address for which there is no more room.
 */
void reply_writer_add(void *context, size_t address_index, const struct code_line *lines, size_t count);

/* Frees the writer's memory. */
void reply_writer_finish(struct reply_writer *writer, size_t kept_bytes, struct parser_buffer *reply);
