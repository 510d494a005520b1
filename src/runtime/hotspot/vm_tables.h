/* The tables in which HotSpot describes its own structures to debuggers. One thread at a time. */
#pragma once

#include "elf/elf_file.h"
#include "process/access.h"

#define VM_TABLES_MISSING UINT64_MAX

struct vm_tables;

bool vm_tables_exported(const struct elf_file *file);

/* Copies them from a process that has the library at `bias`. They are incomplete until its constructors have run.
 * NULL when out of memory. */
struct vm_tables *vm_tables_read(const struct elf_file *file, uint64_t bias, struct process_access *access);
void vm_tables_free(struct vm_tables *tables); /* accepts NULL */

/* A member's offset, or the address of a static one; with a NULL `member`, the type's size. */
uint64_t vm_tables_find(const struct vm_tables *tables, const char *type, const char *member);
