/* Unwind rules for Go code, from the stack pointer's steps in Go's own table. Immutable once open; thread-safe. */
#pragma once

#include "elf/elf_file.h"
#include "unwind/rows.h"

struct go_rules;

/* NULL unless the file has a table that can be read. */
struct go_rules *go_rules_open(struct elf_file *file);
void go_rules_free(struct go_rules *rules); /* accepts NULL */

struct elf_range go_rules_code(const struct go_rules *rules);
/* Sets the rows from `start` on, and RULE_NONE from `limit`. */
void go_rules_set_rows(const struct go_rules *rules, uint64_t start, uint64_t limit, struct unwind_rows *rows);
