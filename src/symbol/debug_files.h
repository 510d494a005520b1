/* Finds the files that hold what was stripped from a program, and checks that they belong to it. */
#pragma once

#include "elf/elf_file.h"

/* All zeros is none. */
struct debug_files {
    struct elf_file *separate;   /* symbols and DWARF */
    struct elf_file *supplement; /* DWARF that dwz moved out, for several files to share */
    bool unverified;             /* `separate` has yet to pass debug_files_verify */
    int parser_code;             /* errno of a request that failed, so that a file may have been missed; or 0 */
};

/* Looks below `root_fd` for whichever is still missing, by build id and by the links in the file. Costs a few opens. */
void debug_files_find(struct debug_files *found, const struct elf_file *file, const char *path, int root_fd);

/* The same in Quartet's root. Only /usr/lib/debug is searched and, if the program lies in this root too, its folder,
 * without following links. */
void debug_files_find_installed(struct debug_files *found, const struct elf_file *file, const char *path, int root_fd);

/* Drops a file that was found by name and has the wrong checksum. Reads it whole, unless build ids settled the matter.
 * Leaves it unverified if the parser cannot be asked for now. */
void debug_files_verify(struct debug_files *found, const struct elf_file *file);

struct debug_files debug_files_hold(const struct debug_files *files);
void debug_files_release(struct debug_files *files);

bool debug_files_has_dwarf(const struct elf_file *file);

/* The build id, in hexadecimal, of the supplement that this file's DWARF needs. */
bool debug_files_supplement_id(const struct elf_file *file, char id[ELF_BUILD_ID_BYTES]);
