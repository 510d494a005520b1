/* Inlined functions, files and lines from DWARF. It reads only the units that hold the addresses asked for, a piece at
 * a time, so its memory does not grow with the file. Not thread-safe. */
#pragma once

#include "elf/elf_file.h"

#define DWARF_MAX_FRAMES 128
#define DWARF_PATH_BYTES 1024

struct dwarf_frame {
    const char *name;           /* the linker's where DWARF has it, or else the source's, or NULL */
    const char *qualified_name; /* for the source's name of a C++ function, with its scopes; or NULL */
    const char *file;           /* or NULL */
    uint32_t line;
    uint32_t start_line;
};

/* The innermost frame is first. There are none where DWARF does not cover the address. They hold during the call. */
typedef void dwarf_visitor(void *context, size_t address_index, const struct dwarf_frame *frames, size_t count);

struct dwarf_reader;

/* The files must outlive the reader; `supplement` may be NULL. It keeps about `max_bytes` at most between calls, and
 * uses as much again during one. NULL when out of memory. */
struct dwarf_reader *dwarf_reader_new(const struct elf_file *file, const struct elf_file *supplement,
                                      uint64_t code_start, size_t max_bytes);
void dwarf_reader_free(struct dwarf_reader *reader); /* accepts NULL */
size_t dwarf_reader_bytes(const struct dwarf_reader *reader);

/* Visits each address once. They ascend and are distinct. False if detail was left out to save memory or time. */
bool dwarf_reader_describe(struct dwarf_reader *reader, const uint64_t *addresses, size_t count, dwarf_visitor *visit,
                           void *context);
