#include "process/module.h"

#include <stdio.h>

#include "base/macros.h"
#include "elf/parser.h"
#include "elf/text_search.h"
#include "model/alloc_marker.h"

struct module *module_new(struct code_source *source, struct elf_file *file, uint32_t table_id)
{
    struct module *module = source ? calloc(1, sizeof(*module)) : NULL;
    if (!module) {
        code_source_release(source);
        return NULL;
    }
    atomic_init(&module->references, 1);
    module->source = source;
    if (!file)
        return module;

    module->file = elf_file_hold(file);
    parser_note_gap_in(file, &source->symbols_gap);
    module->table = unwind_table_new(file, table_id);
    if (!module->table) {
        module_release(module);
        return NULL;
    }
    struct elf_range marker, state, allocator;
    if (elf_file_find_export(file, ALLOC_MARKER_FUNCTION, &marker) &&
        elf_file_find_export(file, ALLOC_MARKER_STATE, &state)) {
        module->alloc_marker = marker.address;
        module->alloc_state = state.address;
        module->alloc_reach = elf_file_find_export(file, ALLOC_MARKER_REACH, &state) ? state.address : 0;
    } else {
        module->has_own_allocator = elf_file_find_export(file, "malloc", &allocator);
    }
    return module;
}

struct module *module_hold(struct module *module)
{
    atomic_fetch_add_explicit(&module->references, 1, memory_order_relaxed);
    return module;
}

void module_release(struct module *module)
{
    if (!module || atomic_fetch_sub_explicit(&module->references, 1, memory_order_acq_rel) != 1)
        return;
    attachment_free(module->runtime);
    unwind_table_free(module->table);
    debug_files_release(&module->held_debug);
    if (module->file)
        parser_note_gap_in(module->file, NULL);
    elf_file_release(module->file);
    code_source_release(module->source);
    array_clear(&module->roots);
    free(module);
}

void module_search_for_allocator(struct module *module)
{
    /* An allocator that is called malloc makes the sampler report itself bypassed. These keep a prefix. */
    static const char *const entry_points[] = {"_rjem_malloc", "_rjem_mallocx", "je_malloc", "mi_malloc",
                                               "mi_malloc_aligned"};
    /* A stripped file still has their messages. They are put together here, or Quartet's own file would have them. */
    static const char *const names[] = {"jemalloc", "mimalloc"};
    char jemalloc[16], mimalloc[16];
    snprintf(jemalloc, sizeof(jemalloc), "<%s>: ", names[0]);
    snprintf(mimalloc, sizeof(mimalloc), "%s: ", names[1]);
    const char *const messages[] = {jemalloc, mimalloc};
    struct elf_range range;
    /* CPython's mimalloc is only for its objects, and only in some builds. */
    if (!elf_file_segment(module->file, PT_INTERP, &range) ||
        elf_file_find_export(module->file, "PyObject_Malloc", &range))
        return;
    size_t found = elf_file_find_text(module->file, messages, ARRAY_LENGTH(messages));
    module->built_in_allocator = found < ARRAY_LENGTH(names) ? names[found] : NULL;
    if (!module->has_own_allocator)
        module->has_own_allocator = elf_file_defines_any(module->file, entry_points, ARRAY_LENGTH(entry_points));
}

bool module_has_changed(const struct module *module)
{
    const struct elf_file *files[] = {module->file, module->held_debug.separate, module->held_debug.supplement};
    bool has_changed = false;
    for (size_t i = 0; !has_changed && i < ARRAY_LENGTH(files); i++)
        has_changed = files[i] && elf_file_changed(files[i]);
    return has_changed;
}

bool module_is_deleted(const struct module *module)
{
    struct stat status;
    return module->file && module->source->path[0] == '/' && elf_file_status(module->file, &status) == 0 &&
           status.st_nlink == 0;
}
