/* Works out a file's unwind rules from .eh_frame, Go's table and its machine code. This is the parser's side of
 * table.h. One thread at a time. */
#pragma once

#include "base/arch/frame_code.h"
#include "elf/elf_file.h"
#include "unwind/rows.h"

struct table_reader;

/* Holds the file, and reads nothing yet. */
struct table_reader *table_reader_new(struct elf_file *file);
void table_reader_free(struct table_reader *reader); /* accepts NULL */

/* As the functions of table.h. */
void table_reader_read(struct table_reader *reader, struct unwind_rows *rows);
bool table_reader_find_frame(struct table_reader *reader, uint64_t address, uint64_t pc, uint64_t *start,
                             struct frame_size *size);
bool table_reader_has_eh_frame(struct table_reader *reader);
