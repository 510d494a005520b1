#include "process/table/mappings.h"

static void note_dropped(struct process_table *table, struct program *program)
{
    static const struct coverage_gap gap = {PROFILES_ALL, COVERAGE_PARTIAL,
                                            "some names and stacks, since its mappings did not fit in memory",
                                            "raise --max-memory, or select fewer processes"};
    counter_add(table->config.counters, processes_dropped, 1);
    program_add_gap(program, &gap);
}

static bool has_room(const struct process_table *table, const struct program *program)
{
    /* One program with endless mappings must leave room for the others. */
    return table->bytes < table->config.max_bytes && program->charged_bytes < table->config.max_bytes / 2;
}

/* Takes the reference to the module, which may be NULL. */
static void map_module(struct process_table *table, struct program *program, struct file_viewer viewer,
                       const struct mapping_report *report, struct module *module, bool is_executable, uint64_t time_ns)
{
    struct mapping mapping = {.start = report->start, .limit = report->limit, .module = module, .file = report->file};
    if (mapping.module && report->file.inode)
        mapping.bias = report->start - report->offset;
    if (mapping.module && mapping.module->file)
        elf_file_load_bias(mapping.module->file, report->start, report->limit - report->start, report->offset,
                           &mapping.bias);

    pthread_mutex_lock(&program->mutex);
    bool mapped = mapping.module && address_space_map(&program->space, &mapping, time_ns);
    if (!mapped) /* better no name than that of the code which was here before */
        address_space_unmap(&program->space, report->start, report->limit, time_ns);
    if (mapped && is_executable && !(program->executable && program->executable->file)) {
        module_release(program->executable);
        program->executable = module_hold(mapping.module);
    }
    bool is_sampler = mapped && mapping.module->alloc_marker && !program->alloc_state;
    if (is_sampler) {
        program->alloc_state = mapping.bias + mapping.module->alloc_state;
        program->sampler_file = report->file;
    }
    pthread_mutex_unlock(&program->mutex);

    if (!mapped)
        note_dropped(table, program);
    if (is_sampler)
        table->config.observer.sampler_mapped(table->config.observer.context, viewer, report, mapping.module);
    module_release(mapping.module);
    table_note_change(table, program);
}

void mappings_add(struct process_table *table, struct program *program, uint32_t tid,
                  const struct mapping_report *report, bool is_executable, uint64_t time_ns)
{
    struct file_viewer viewer = {tid, program->parent_pid};
    struct module *module =
        has_room(table, program) ? module_cache_get(table->modules, program->pid, viewer, report) : NULL;
    map_module(table, program, viewer, report, module, is_executable, time_ns);
}

bool mappings_retry(struct process_table *table, struct program *program, uint32_t tid,
                    const struct mapping_report *report, uint64_t now_ns)
{
    struct file_viewer viewer = {tid, program->parent_pid};
    bool is_executable = address_space_find(&program->space, report->start, UINT64_MAX)->module == program->executable;
    struct module *module = module_cache_get(table->modules, program->pid, viewer, report);
    if (!module || !module->file) {
        module_release(module);
        return false;
    }
    map_module(table, program, viewer, report, module, is_executable, now_ns);
    return true;
}

void mappings_inherit(struct process_table *table, struct program *child, struct program *parent)
{
    pthread_mutex_lock(&parent->mutex);
    pthread_mutex_lock(&child->mutex);
    bool copied = has_room(table, child) && address_space_copy(&child->space, &parent->space);
    child->executable = parent->executable ? module_hold(parent->executable) : NULL;
    child->alloc_state = parent->alloc_state;
    child->sampler_file = parent->sampler_file;
    pthread_mutex_unlock(&child->mutex);
    pthread_mutex_unlock(&parent->mutex);
    if (!copied)
        note_dropped(table, child);
}

static void strike_off(void *context, const struct mapping_report *report)
{
    struct hash_table *missing = context;
    void *entry = hash_table_find(missing, &report->file);
    if (entry)
        hash_table_remove(missing, entry);
}

/* The kernel does not report munmap. That matters only for a deleted file, which an open descriptor keeps on disk. */
void mappings_drop_unmapped(struct process_table *table, struct program *program, const struct hash_table *deleted,
                            uint64_t now_ns)
{
    struct hash_table missing = HASH_SET_OF(struct file_key);
    for (size_t i = 0; i < program->space.current.count; i++) {
        const struct mapping *mapping = &program->space.current.items[i];
        if (mapping->module != program->executable && hash_table_find(deleted, &mapping->module))
            hash_table_insert(&missing, &mapping->file, NULL);
    }
    if (missing.count && proc_visit_mappings(proc_live_thread(program->pid), strike_off, &missing) < 0)
        hash_table_clear(&missing);
    for (size_t i = program->space.current.count; missing.count && i--;) {
        struct mapping mapping = program->space.current.items[i];
        if (!hash_table_find(&missing, &mapping.file))
            continue;
        pthread_mutex_lock(&program->mutex);
        address_space_unmap(&program->space, mapping.start, mapping.limit, now_ns);
        pthread_mutex_unlock(&program->mutex);
        table_note_change(table, program);
    }
    hash_table_clear(&missing);
}
