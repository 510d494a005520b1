/* The symbol table that some distributions keep compressed in .gnu_debugdata. For the parser. */
#pragma once

#include "elf/elf_file.h"

/* NULL if there is none, or with the code E2BIG if it does not fit. */
struct elf_file *mini_debug_info_open(const struct elf_file *file, size_t max_bytes, struct error *error);
