/* The symbol tables of an ELF file. They are streamed, so their size costs time but no memory. Thread-safe. */
#pragma once

#include "elf/elf_file.h"

#define SYMBOL_NAME_MAX_BYTES (16 * KIB)

struct symbol_table {
    const struct elf_file *file;
    struct elf_range symbols;
    struct elf_range names;
};

/* .symtab. */
bool symbol_table_find_full(const struct elf_file *file, struct symbol_table *table);
/* .dynsym, found as the loader finds it, so it needs no section headers. */
bool symbol_table_find_dynamic(const struct elf_file *file, struct symbol_table *table);

bool symbol_table_read(const struct symbol_table *table, uint64_t index, Elf64_Sym *symbol);

/* Visits the symbols in runs, in the table's order. */
typedef void symbol_visitor(void *context, const Elf64_Sym *symbols, size_t count);
int symbol_table_visit(const struct symbol_table *table, symbol_visitor *visit, void *context);

/* The parser's side of elf_file_find_export, and its search of .symtab for elf_file_find_symbol. */
typedef bool symbol_finder(const struct elf_file *file, const char *name, struct elf_range *symbol);
symbol_finder symbol_table_search_exports, symbol_table_search_full;

/* Likewise for elf_file_names_dynamic_symbol. */
bool symbol_table_has_dynamic_name(const struct elf_file *file, const char *name);
