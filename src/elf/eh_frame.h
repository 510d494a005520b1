/* Finds the functions that a file's .eh_frame describes, and their call frame programs. Immutable once open;
 * thread-safe. */
#pragma once

#include "elf/elf_file.h"

struct eh_frame;

/* An FDE with what its CIE adds. */
struct eh_function {
    uint64_t start;
    uint64_t limit;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint32_t return_register;
    bool signal_frame;
    uint8_t pointer_encoding;
    const uint8_t *initial_program;
    size_t initial_bytes;
    const uint8_t *program;
    size_t program_bytes;
};

/* Holds the file. NULL if it has no usable .eh_frame. */
struct eh_frame *eh_frame_open(struct elf_file *file);
void eh_frame_free(struct eh_frame *frame); /* accepts NULL */
size_t eh_frame_bytes(const struct eh_frame *frame);

/* Visits each function that overlaps [start, limit), in ascending order. The programs hold only during the call.
 * Gives -1 if any entry was malformed or unreadable; the others are still visited. */
int eh_frame_visit(struct eh_frame *frame, uint64_t start, uint64_t limit,
                   void (*visit)(void *context, const struct eh_function *function), void *context);
