/* A file of code, shared by every process that maps it or a copy of it. Thread-safe. */
#pragma once

#include "elf/elf_file.h"
#include "model/code_source.h"
#include "process/attachment.h"
#include "unwind/table.h"

struct module {
    atomic_uint references;
    struct code_source *source;
    /* Both NULL for anonymous memory and for a file that could not be read. */
    struct elf_file *file;
    struct unwind_table *table;
    /* Linked addresses, if this is the allocation sampler; otherwise 0. */
    uint64_t alloc_marker;
    uint64_t alloc_state;
    atomic_int own_allocator; /* see module_has_own_allocator */
    atomic_bool told_of_page_faults;
    /* The tracker's own: what a language runtime has learnt from the file, once they have been asked. */
    bool analysed;
    struct attachment *runtime;
};

/* Takes over the reference to `source`, also on failure, and holds `file`, which may be NULL. */
struct module *module_new(struct code_source *source, struct elf_file *file, uint32_t table_id);
struct module *module_hold(struct module *module);
void module_release(struct module *module); /* accepts NULL */

/* Whether an allocator is linked into the file, out of the sampler's reach. */
bool module_has_own_allocator(struct module *module);

bool module_is_deleted(const struct module *module);
