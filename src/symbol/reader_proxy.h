/* The agent's handle on a symbol_reader that lives in the parser, and is made anew there after a restart. Not
 * thread-safe. */
#pragma once

#include "model/code_source.h"
#include "symbol/debug_files.h"
#include "symbol/symbol_trouble.h"

enum symbol_query {
    QUERY_CODE,
    QUERY_VARIABLES /* one line each, whose function is the variable or "" */
};

struct reader_proxy;

/* Holds the files. The rest is as for symbol_reader_new. */
struct reader_proxy *reader_proxy_new(struct elf_file *file, const struct debug_files *debug, const char *module,
                                      size_t max_bytes);
void reader_proxy_free(struct reader_proxy *proxy); /* accepts NULL; never waits for the parser */
/* What the reader keeps in the parser. */
size_t reader_proxy_bytes(const struct reader_proxy *proxy);
const struct debug_files *reader_proxy_debug_files(const struct reader_proxy *proxy);

/* Visits the addresses that it has an answer for, and sets `answered` for each.
 * 0 if it has one for all; otherwise -1, with errno as parser_ask sets it. */
int reader_proxy_ask(struct reader_proxy *proxy, enum symbol_query query, const uint64_t *addresses, size_t count,
                     bool *answered, code_visitor *visit, void *context);

/* What went wrong since the last call, as bits of enum symbol_trouble. */
unsigned reader_proxy_take_trouble(struct reader_proxy *proxy);
