/* A file of code, shared by every process that maps it at one path and has the same debug files for it. Thread-safe. */
#pragma once

#include "elf/elf_file.h"
#include "model/code_source.h"
#include "model/coverage.h"
#include "process/attachment.h"
#include "process/mapped_file.h"
#include "symbol/debug_files.h"
#include "unwind/table.h"

/* The copy that a module keeps open, and the mapping through which it was opened. */
struct held_copy {
    struct file_key file;
    uint32_t pid;
    uint64_t address;
};

/* See table/mappings_reopen.h. */
struct reopening {
    bool is_wanted;
    bool is_due; /* in the round that is under way */
    uint64_t allowed_ns;
    uint64_t pause_ns;
};

struct module {
    atomic_uint references;
    struct code_source *source;
    /* Both NULL for anonymous memory and for a file that could not be read. */
    struct elf_file *file;
    struct unwind_table *table;
    _Atomic(const struct coverage_gap *) gap; /* why a file could not be read, for the samples that lie in it */
    /* Linked addresses, if this is the allocation sampler; otherwise 0. */
    uint64_t alloc_marker;
    uint64_t alloc_state;
    uint64_t alloc_reach;
    atomic_bool has_own_allocator;            /* for an executable: one is linked into it, out of the sampler's reach */
    _Atomic(const char *) built_in_allocator; /* its name, or NULL. Without the above, malloc may be in use too */
    atomic_bool told_of_page_faults;
    /* The tracker's own: what a language runtime has learnt from the file, once they have been asked. */
    bool analysed;
    struct attachment *runtime;
    /* Also the tracker's own. */
    struct held_copy held;
    struct debug_files held_debug;   /* those from the same root */
    bool has_twins;                  /* it has been mapped through another overlay too */
    ARRAY_OF(struct root_key) roots; /* the latest that were seen to have this file and these debug files */
    struct reopening reopening;
};

/* Takes over the reference to `source`, also on failure, and holds `file`, which may be NULL. */
struct module *module_new(struct code_source *source, struct elf_file *file, uint32_t table_id);
struct module *module_hold(struct module *module);
void module_release(struct module *module); /* accepts NULL */

/* Sets the two members for allocators, which takes whole sections to tell. The module has a file. */
void module_search_for_allocator(struct module *module);

/* Whether its file or one of its debug files can no longer be read. For the tracker. */
bool module_has_changed(const struct module *module);
bool module_is_deleted(const struct module *module);
