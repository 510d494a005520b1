/* The direct calls in a function's machine code, which the parser decodes. Thread-safe. */
#pragma once

#include <sys/types.h>

#include "elf/elf_file.h"
#include "model/code_source.h"

/* Like code_source_ops.list_calls; or -1, with errno as parser_ask sets it. */
ssize_t call_sites_list(struct elf_file *file, uint64_t address, struct call_site *calls, size_t capacity);
