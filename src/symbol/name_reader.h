/* Names the addresses of one file from everything that is known about it: symbol tables, DWARF, Go's own table, the
 * PLT and .eh_frame. Not thread-safe. */
#pragma once

#include "model/code_source.h"
#include "symbol/debug_files.h"
#include "symbol/readable_name.h"

struct name_reader;

/* What went wrong, for the owner to count and report. */
struct name_trouble {
    bool shed;               /* some detail did not fit */
    bool unknown_go_version; /* set once */
};

/* Holds the files. `module` must outlive the reader. It keeps about `max_bytes` at most between calls, and uses as much
 * again during one. NULL when out of memory. */
struct name_reader *name_reader_new(struct elf_file *file, const struct debug_files *debug, const char *module,
                                    size_t max_bytes);
void name_reader_free(struct name_reader *reader); /* accepts NULL */
size_t name_reader_bytes(const struct name_reader *reader);

/* Like code_source_ops.describe. Out of memory, it visits nothing and gives false. */
bool name_reader_describe(struct name_reader *reader, const uint64_t *addresses, size_t count, code_visitor *visit,
                          void *context);

/* "" if no variable covers the address. */
void name_reader_name_variable(struct name_reader *reader, uint64_t address, char name[READABLE_NAME_BYTES]);

/* What went wrong since the last call. */
struct name_trouble name_reader_take_trouble(struct name_reader *reader);

/* What code without a symbol is called. `start` is the function's, as linked. */
void name_without_symbol(const char *module, uint64_t start, char name[READABLE_NAME_BYTES]);
