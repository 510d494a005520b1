/* Finds the symbols that cover a set of addresses, in one pass over each of any number of tables. Not thread-safe. */
#pragma once

#include "elf/symbol_table.h"

enum symbol_kind {
    SYMBOL_FUNCTION,
    SYMBOL_VARIABLE,
};

struct symbol_match {
    const char *name; /* without its version, or NULL; holds until the search next changes */
    uint64_t start;
    /* Assembly often leaves a symbol's size out. Such a one is the nearest below the address, and may be a neighbour.
     */
    bool sizeless;
    bool has_no_rival; /* a sizeless function in the address's section, from a table that lists local symbols too */
};

struct symbol_search;

/* The addresses must outlive the search. NULL when out of memory. */
struct symbol_search *symbol_search_new(const uint64_t *addresses, size_t count, enum symbol_kind kind,
                                        size_t max_name_bytes);
void symbol_search_free(struct symbol_search *search); /* accepts NULL */

/* Adds the file's .dynsym and .symtab. Of aliases the public one wins, whichever table it is in. False if a table could
 * not be read or its names did not fit. */
bool symbol_search_add(struct symbol_search *search, const struct elf_file *file);

/* Accepts a NULL search, which found nothing. */
struct symbol_match symbol_search_result(const struct symbol_search *search, size_t address_index);
