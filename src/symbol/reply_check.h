/* Checks the table of symbol_reply.h, in the agent, and only then reads it. Not thread-safe. */
#pragma once

#include "base/array.h"
#include "model/code_source.h"
#include "symbol/symbol_reply.h"

struct reply_string {
    const char *text;
    size_t length;
};

/* Points into the bytes that were checked. */
struct checked_reply {
    uint64_t kept_bytes;
    unsigned trouble; /* of enum symbol_trouble */
    const struct symbol_reply_line *lines;
    size_t line_count;
    ARRAY_OF(struct reply_string) strings;
};

/* Passes a table whose text is clean and within its limits, and which gives each of `address_count` addresses at most
 * once, with at most MAX_LINES_PER_ADDRESS lines. `bytes` come from malloc. Otherwise -1, with EBADMSG or ENOMEM in
 * errno and nothing to clear. */
int checked_reply_init(struct checked_reply *reply, const void *bytes, size_t size, size_t address_count,
                       bool needs_functions);
void checked_reply_clear(struct checked_reply *reply);

/* A line without a function has "". */
void checked_reply_visit(const struct checked_reply *reply, code_visitor *visit, void *context);
