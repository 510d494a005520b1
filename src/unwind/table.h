/* A file's unwind rules, worked out a range at a time so that cold code costs nothing. Thread-safe. */
#pragma once

#include "base/arch/frame_code.h"
#include "elf/elf_file.h"
#include "unwind/rows.h"

struct unwind_table;

/* Holds the file, and reads nothing yet. `id` is never used for another table. */
struct unwind_table *unwind_table_new(struct elf_file *file, uint32_t id);
void unwind_table_free(struct unwind_table *table); /* accepts NULL */
uint32_t unwind_table_id(const struct unwind_table *table);

/* Sets the rules for the range of fresh `rows`. Where the file has none, they are inferred from its code. */
void unwind_table_read(struct unwind_table *table, struct unwind_rows *rows);

/* Where the function at `address` starts, and what its code up to `pc` has made of its frame. False unless .eh_frame
 * describes it, and it has set a frame pointer. */
bool unwind_table_find_frame(struct unwind_table *table, uint64_t address, uint64_t pc, uint64_t *start,
                             struct frame_size *size);

bool unwind_table_has_eh_frame(struct unwind_table *table);
