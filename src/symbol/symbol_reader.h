/* Finds the symbols of one file from everything that is known about it: symbol tables, DWARF, Go's own table, the
 * PLT and .eh_frame. For the parser; the agent has reader_proxy.h. Not thread-safe. */
#pragma once

#include "model/code_source.h"
#include "symbol/debug_files.h"
#include "symbol/readable_name.h"
#include "symbol/symbol_trouble.h"

/* A longer one is cut. */
#define MODULE_NAME_BYTES (READABLE_NAME_BYTES / 2 + 8)

struct symbol_reader;

/* Holds the files. It keeps about `max_bytes` at most between calls, and uses as much
 * again during one. NULL when out of memory. */
struct symbol_reader *symbol_reader_new(struct elf_file *file, const struct debug_files *debug, const char *module,
                                        size_t max_bytes);
void symbol_reader_free(struct symbol_reader *reader); /* accepts NULL */
size_t symbol_reader_bytes(const struct symbol_reader *reader);

/* Like code_source_ops.describe. Out of memory, it visits nothing and gives false. */
bool symbol_reader_describe(struct symbol_reader *reader, const uint64_t *addresses, size_t count, code_visitor *visit,
                            void *context);

/* "" if no variable covers the address. */
void symbol_reader_find_variable(struct symbol_reader *reader, uint64_t address, char name[READABLE_NAME_BYTES]);

/* What went wrong since the last call, as bits of enum symbol_trouble. */
unsigned symbol_reader_take_trouble(struct symbol_reader *reader);

/* What code without a symbol is called. `start` is the function's, as linked. */
void name_without_symbol(const char *module, uint64_t start, char name[READABLE_NAME_BYTES]);
