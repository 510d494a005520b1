/* Finds the parts of a Go program's table of functions, through the runtime's own description of the module. */
#pragma once

#include "elf/elf_file.h"

struct go_module {
    bool since_1_20; /* records have their present layout */
    uint8_t instruction_bytes;
    uint64_t function_count;
    uint64_t text;       /* what functions' offsets count from */
    uint64_t text_start; /* of the first function */
    uint64_t text_limit;
    /* Each runs on to the end of its segment. */
    struct elf_range names;
    struct elf_range unit_files;
    struct elf_range file_names;
    struct elf_range pc_values;
    struct elf_range functions;
    struct elf_range function_data; /* holds the inlining trees; empty if it could not be found */
};

/* Fails with ENOTSUP for a table of another version. */
int go_module_find(const struct elf_file *file, struct go_module *module, struct error *error);
