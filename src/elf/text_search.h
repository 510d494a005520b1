/* Looks for known texts among a file's constants, which stripping leaves. */
#pragma once

#include "elf/elf_file.h"

#define TEXT_SEARCH_MAX_BYTES 64

/* The index of one of the texts that its .rodata has, or `count`. Reads through the section, so callers keep the
 * answer. */
size_t elf_file_find_text(const struct elf_file *file, const char *const *texts, size_t count);
