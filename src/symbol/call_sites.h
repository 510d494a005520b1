/* The direct calls in a function's machine code. Thread-safe. */
#pragma once

#include "elf/elf_file.h"
#include "model/code_source.h"

/* Like code_source_ops.list_calls. */
size_t call_sites_list(struct elf_file *file, uint64_t address, struct call_site *calls, size_t capacity);
