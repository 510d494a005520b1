/* Finds where a PLT entry leads. Linkers lay the table out in different ways, so the entry's code is decoded. */
#pragma once

#include "elf/elf_file.h"
#include "symbol/readable_name.h"

struct plt_target {
    char name[READABLE_NAME_BYTES]; /* as the linker knows it; "" if the file chooses the function itself */
    uint64_t resolver;              /* then, the address of the indirect function that chooses */
};

bool plt_find_target(const struct elf_file *file, uint64_t address, struct plt_target *target);
