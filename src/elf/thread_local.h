/* Finds a thread-local variable that a file exports. */
#pragma once

#include "elf/elf_file.h"
#include "model/tls_place.h"

/* Asks the parser, but only about a file that exports the name. The slot is a linked address. TLS_NONE if there is no
 * such variable, or no way to it. */
struct tls_place thread_local_find(const struct elf_file *file, const char *name);

/* The parser's side, for the variable at `value` in the file's block. */
struct tls_place thread_local_place(const struct elf_file *file, uint64_t value);
