/* The direct calls in a function's machine code, which the parser decodes. Thread-safe. */
#pragma once

#include <sys/types.h>

#include "elf/elf_file.h"
#include "model/code_source.h"

typedef void calls_visitor(void *context, uint64_t address, const struct call_site *calls, size_t count);

/* In one request, for up to CODE_MAX_PREFETCHED functions. Visits each, or none. 0, or -1 with errno as parser_ask sets
 * it. */
int call_sites_visit(struct elf_file *file, const uint64_t *addresses, size_t count, size_t capacity,
                     calls_visitor *visit, void *context);

/* Like code_source_ops.list_calls; or -1, with errno as parser_ask sets it. */
ssize_t call_sites_list(struct elf_file *file, uint64_t address, struct call_site *calls, size_t capacity);
