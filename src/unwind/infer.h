/* Works out unwind rules from machine code that comes without any: musl, the dynamic linker's entry point, and the
 * PLTs of some linkers. There is one implementation for each processor. */
#pragma once

#include "elf/elf_file.h"
#include "unwind/rows.h"

/* The range of fresh `rows` begins with an instruction and lies within one section of code. Leaves RULE_NONE where it
 * cannot tell, and where frame pointers are the better guide. */
void infer_rows(const struct elf_file *file, struct unwind_rows *rows);

/* For the range of one function. False, with the rows as they were, unless its code makes a frame. */
bool infer_function(const struct elf_file *file, struct unwind_rows *rows);
