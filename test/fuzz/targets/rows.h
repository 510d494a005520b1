/* What must hold for unwind rules, wherever they came from. */
#pragma once

#include "elf/elf_file.h"
#include "unwind/rows.h"

/* They ascend, and the kernel's look-up in their blocks finds the same rules. */
void fuzz_check_rows(const struct unwind_rows *rows);
/* The same for the file's chunk at this address. */
void fuzz_check_unwind_table(struct elf_file *file, uint64_t address);
