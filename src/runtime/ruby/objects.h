/* Reads Ruby's strings, arrays, symbols and classes from a running process. Each is checked for its type, since it may
 * have been freed or moved. */
#pragma once

#include "runtime/ruby/frames.h"

#define RUBY_MAX_SYMBOL_TABLES 32

/* As linked. */
struct ruby_variables {
    uint64_t tables[RUBY_MAX_SYMBOL_TABLES]; /* one of them is ruby_global_symbols */
    uint64_t table_count;
    uint64_t vm;   /* ruby_current_vm_ptr, which only 3.2 needs */
    uint64_t zjit; /* rb_zjit_entry, which is set while ZJIT is on; or 0 */
};

/* Of one program; all but the first two begin as zeros. One thread at a time. */
struct ruby_objects {
    const struct ruby_variables *variables;
    uint64_t bias;
    uint64_t symbols;
    uint64_t shapes;
    uint64_t path_id; /* of the hidden instance variables, once they have been met */
    uint64_t attached_id;
};

/* Texts are cut to fit. */
bool ruby_read_string(const struct runtime_walk *walk, uint64_t string, char *text, size_t text_bytes);
/* 0 if there is none. */
uint64_t ruby_read_element(const struct runtime_walk *walk, uint64_t array, uint64_t index);
bool ruby_read_id(struct ruby_objects *objects, const struct runtime_walk *walk, uint64_t id, char *text,
                  size_t text_bytes);
/* What goes before the names of its methods: "Shop::Cart#", "Shop::Cart." for its singleton class, or "" for a class
 * without a name. */
bool ruby_read_qualifier(struct ruby_objects *objects, const struct runtime_walk *walk, uint64_t class, char *text,
                         size_t text_bytes);
