#include "process/process_table.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/hash_table.h"
#include "process/identity.h"

/* Collectors empty their buffers several times in this. */
#define LINGER_NS (2 * NS_PER_S)
#define EXIT_WATCH_NS NS_PER_S
#define UNMAP_CHECK_NS (30 * NS_PER_S)
#define LONGEST_TITLE_PAUSE_NS (600 * NS_PER_S)
#define IDENTITY_BYTES 256

struct process {
    uint32_t pid;
    struct program *latest;
};

struct process_table {
    struct process_table_config config;
    struct module_cache *modules;
    struct locator *locator;
    bool stopped_naming;
    pthread_mutex_t mutex; /* for readers of `processes` and of each program's `earlier` */
    struct hash_table processes;
    program_list unsettled; /* those with `changed` set */
    program_list exiting;
    size_t running;
    size_t bytes;
    uint64_t unmap_check_ns;
};

struct process_table *process_table_new(const struct process_table_config *config)
{
    struct process_table *table = malloc(sizeof(*table));
    if (!table)
        return NULL;
    *table = (struct process_table){
        .config = *config, .mutex = PTHREAD_MUTEX_INITIALIZER, .processes = HASH_TABLE_OF(struct process, pid)};
    table->modules = module_cache_new(config->symbolizer, config->counters, config->log);
    table->locator = locator_new(&config->locator);
    if (table->modules && table->locator)
        return table;
    process_table_free(table);
    return NULL;
}

static void release_chain(struct process_table *table, struct program *program)
{
    while (program) {
        struct program *earlier = program->earlier;
        table->bytes -= program->charged_bytes;
        program_release(program);
        program = earlier;
    }
}

void program_list_clear(program_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        program_release(list->items[i]);
    array_clear(list);
}

void process_table_free(struct process_table *table)
{
    if (!table)
        return;
    program_list_clear(&table->unsettled);
    program_list_clear(&table->exiting);
    for (size_t i = 0; i < table->processes.count; i++)
        release_chain(table, ((struct process *)hash_table_at(&table->processes, i))->latest);
    hash_table_clear(&table->processes);
    locator_free(table->locator);
    module_cache_free(table->modules);
    pthread_mutex_destroy(&table->mutex);
    free(table);
}

struct program *process_table_find(struct process_table *table, uint32_t pid, uint64_t time_ns)
{
    pthread_mutex_lock(&table->mutex);
    struct process *process = hash_table_find(&table->processes, &pid);
    struct program *program = process ? process->latest : NULL;
    while (program && program->earlier && program->start_ns > time_ns)
        program = program->earlier;
    if (program)
        program_hold(program);
    pthread_mutex_unlock(&table->mutex);
    return program;
}

bool process_table_list(struct process_table *table, program_list *list)
{
    pthread_mutex_lock(&table->mutex);
    bool reserved = array_reserve(list, list->count + table->processes.count);
    for (size_t i = 0; reserved && i < table->processes.count; i++)
        list->items[list->count++] = program_hold(((struct process *)hash_table_at(&table->processes, i))->latest);
    pthread_mutex_unlock(&table->mutex);
    return reserved;
}

static struct program *running_program(const struct process_table *table, uint32_t pid)
{
    struct process *process = hash_table_find(&table->processes, &pid);
    return process && process->latest->end_ns == PROGRAM_RUNNING ? process->latest : NULL;
}

static void note_change(struct process_table *table, struct program *program)
{
    size_t bytes = sizeof(*program) + IDENTITY_BYTES + address_space_bytes(&program->space);
    table->bytes += bytes - program->charged_bytes;
    program->charged_bytes = bytes;
    if (!program->changed && array_push(&table->unsettled, program)) {
        program_hold(program);
        program->changed = true;
    }
}

static void describe_again(struct process_table *table, struct program *program)
{
    struct process_identity *identity = identity_describe(program);
    if (!identity)
        return;
    pthread_mutex_lock(&program->mutex);
    struct process_identity *replaced = program->identity;
    program->identity = identity;
    pthread_mutex_unlock(&program->mutex);
    process_identity_release(replaced);
    note_change(table, program);
}

/* Takes over the reference. Without a new place, the process has ended and the old one has to do. */
static bool set_placement(struct program *program, struct placement *placement)
{
    bool changes = placement && placement != program->placement;
    placement_release(changes ? program->placement : placement);
    program->placement = changes ? placement : program->placement;
    return changes;
}

static void locate_and_decide(struct process_table *table, struct program *program)
{
    set_placement(program, locator_find(table->locator, program->pid));
    describe_again(table, program);
    table->config.observer.program_known(table->config.observer.context, program);
    program->lacks_mappings = program->detail == DETAIL_NONE;
}

void process_table_relocate(struct process_table *table, uint32_t pid)
{
    struct program *program = running_program(table, pid);
    if (program && set_placement(program, locator_find(table->locator, pid)))
        describe_again(table, program);
}

void process_table_stop_naming(struct process_table *table)
{
    table->stopped_naming = true;
}

static void inherit(struct program *program, const struct program *origin)
{
    program->is_named = origin->is_named;
    program->placement = placement_hold(origin->placement);
}

static void end_program(struct process_table *table, struct program *program, uint64_t time_ns, bool exited)
{
    program->exited = exited;
    program->end_ns = time_ns;
    table->running--;
    table->config.observer.program_ended(table->config.observer.context, program);
}

/* The PID's earlier program has ended. The new one is published with labels, as any thread may find it at once. */
static struct program *start_program(struct process_table *table, uint32_t pid, const char *comm, uint64_t time_ns)
{
    struct program *program = program_new(pid, time_ns);
    if (program) {
        snprintf(program->comm, sizeof(program->comm), "%s", comm);
        program->known_since_ns = time_ns;
        program->identity = identity_describe(program);
    }
    pthread_mutex_lock(&table->mutex);
    struct process *process = program && program->identity ? hash_table_insert(&table->processes, &pid, NULL) : NULL;
    if (process) {
        program->earlier = process->latest;
        process->latest = program;
    }
    pthread_mutex_unlock(&table->mutex);
    if (!process) {
        program_release(program);
        counter_add(table->config.counters, processes_dropped, 1);
        return NULL;
    }
    table->running++;
    note_change(table, program);
    return program;
}

static void set_executable_path(struct program *program, const char *path)
{
    free(program->executable_path);
    program->executable_path = path ? strdup(path) : NULL;
    if (program->executable_path)
        proc_trim_deleted(program->executable_path);
}

static bool has_room(const struct process_table *table, const struct program *program)
{
    /* One program with endless mappings must leave room for the others. */
    return table->bytes < table->config.max_bytes && program->charged_bytes < table->config.max_bytes / 2;
}

static void add_mapping(struct process_table *table, struct program *program, uint32_t tid,
                        const struct mapping_report *report, bool is_executable, uint64_t time_ns)
{
    struct file_viewer viewer = {tid, program->parent_pid};
    struct mapping mapping = {.start = report->start, .limit = report->limit, .file = report->file};
    mapping.module = has_room(table, program) ? module_cache_get(table->modules, viewer, report) : NULL;
    if (mapping.module && report->file.inode)
        mapping.bias = report->start - report->offset;
    if (mapping.module && mapping.module->file)
        elf_file_load_bias(mapping.module->file, report->start, report->limit - report->start, report->offset,
                           &mapping.bias);

    pthread_mutex_lock(&program->mutex);
    bool mapped = mapping.module && address_space_map(&program->space, &mapping, time_ns);
    if (!mapped) /* better no name than that of the code which was here before */
        address_space_unmap(&program->space, report->start, report->limit, time_ns);
    if (mapped && is_executable && !program->executable)
        program->executable = module_hold(mapping.module);
    bool is_sampler = mapped && mapping.module->alloc_marker && !program->alloc_state;
    if (is_sampler) {
        program->alloc_state = mapping.bias + mapping.module->alloc_state;
        program->sampler_file = report->file;
    }
    pthread_mutex_unlock(&program->mutex);

    if (!mapped)
        counter_add(table->config.counters, processes_dropped, 1);
    if (is_sampler)
        table->config.observer.sampler_mapped(table->config.observer.context, viewer, report, mapping.module);
    module_release(mapping.module);
    note_change(table, program);
}

struct scan {
    struct process_table *table;
    struct program *program;
    uint32_t tid;
    const char *executable_path;
    uint64_t now_ns;
};

static void add_scanned_mapping(void *context, const struct mapping_report *report)
{
    struct scan *scan = context;
    add_mapping(scan->table, scan->program, scan->tid, report, strcmp(report->path, scan->executable_path) == 0,
                scan->now_ns);
}

static void watch_exit(struct process_table *table, struct program *program, uint64_t time_ns)
{
    if (!program->leader_exit_ns && !array_push(&table->exiting, program))
        return;
    if (!program->leader_exit_ns)
        program_hold(program);
    program->leader_exit_ns = time_ns;
}

void process_table_scan(struct process_table *table, uint32_t pid, uint64_t now_ns)
{
    char comm[TASK_NAME_BYTES];
    char path[PATH_MAX];
    struct scan scan = {table, running_program(table, pid), proc_live_thread(pid), path, now_ns};
    bool has_executable = proc_read_link(scan.tid, "exe", path, sizeof(path));
    if (!proc_read_comm(pid, comm) || proc_has_ended(pid)) {
        if (scan.program)
            end_program(table, scan.program, now_ns, true);
        return;
    }
    if (!scan.program)
        scan.program = start_program(table, pid, comm, hash_table_find(&table->processes, &pid) ? now_ns : 0);
    if (!scan.program)
        return;
    scan.program->known_since_ns = now_ns;
    memcpy(scan.program->comm, comm, sizeof(comm));
    set_executable_path(scan.program, has_executable ? path : NULL);
    if (!table->stopped_naming)
        scan.program->is_named = true;
    locate_and_decide(table, scan.program);
    if (!scan.program->lacks_mappings)
        proc_visit_mappings(scan.tid, add_scanned_mapping, &scan);
    /* Its first thread has exited or is exiting, so that report will not come. */
    if (scan.tid != pid || !has_executable)
        watch_exit(table, scan.program, now_ns);
}

void process_table_fork(struct process_table *table, uint32_t parent_pid, uint32_t pid, bool adopt, uint64_t time_ns)
{
    struct program *known = running_program(table, pid);
    if (known && known->known_since_ns >= time_ns)
        return;
    if (known)
        end_program(table, known, known->leader_exit_ns ? known->leader_exit_ns : time_ns, true);

    struct program *parent = running_program(table, parent_pid);
    if (!parent) {
        if (adopt && start_program(table, pid, "", time_ns))
            process_table_scan(table, pid, time_ns);
        return;
    }
    struct program *child = start_program(table, pid, parent->comm, time_ns);
    if (!child)
        return;
    child->parent_pid = parent_pid;
    inherit(child, parent);
    child->lacks_mappings = parent->lacks_mappings;
    child->forked = true;
    child->detail = time_ns < parent->detail_since_ns ? parent->earlier_detail : parent->detail;
    child->sampler_status = parent->sampler_status;
    pthread_mutex_lock(&parent->mutex);
    pthread_mutex_lock(&child->mutex);
    if (!has_room(table, child) || !address_space_copy(&child->space, &parent->space))
        counter_add(table->config.counters, processes_dropped, 1);
    child->executable = parent->executable ? module_hold(parent->executable) : NULL;
    child->alloc_state = parent->alloc_state;
    child->sampler_file = parent->sampler_file;
    pthread_mutex_unlock(&child->mutex);
    pthread_mutex_unlock(&parent->mutex);
    set_executable_path(child, parent->executable_path);
    describe_again(table, child);
}

void process_table_exec(struct process_table *table, uint32_t pid, const char *comm, uint64_t time_ns)
{
    struct program *replaced = running_program(table, pid);
    if (!replaced)
        return;
    end_program(table, replaced, time_ns, false);
    struct program *program = start_program(table, pid, comm, time_ns);
    if (!program)
        return;
    program->parent_pid = replaced->parent_pid;
    program->detail = replaced->detail;
    inherit(program, replaced);
    locate_and_decide(table, program);
}

void process_table_rename(struct process_table *table, uint32_t pid, const char *comm)
{
    struct program *program = running_program(table, pid);
    if (!program || strncmp(program->comm, comm, sizeof(program->comm)) == 0)
        return;
    snprintf(program->comm, sizeof(program->comm), "%s", comm);
    describe_again(table, program);
}

void process_table_map(struct process_table *table, uint32_t pid, uint32_t tid, const struct mapping_report *report,
                       uint64_t time_ns)
{
    struct program *program = running_program(table, pid);
    if (!program)
        return;
    /* The kernel maps the executable before its interpreter. */
    bool is_executable = !program->executable_path && report->file.inode;
    if (!program->lacks_mappings)
        add_mapping(table, program, tid, report, is_executable, time_ns);
    if (is_executable) {
        set_executable_path(program, report->path);
        describe_again(table, program);
    }
}

void process_table_thread_exit(struct process_table *table, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
    struct program *program = running_program(table, pid);
    if (program && (pid == tid || program->leader_exit_ns))
        watch_exit(table, program, time_ns);
}

/* The kernel reports a thread's exit before it is over, and does not say which thread was the last. */
static bool check_exits(struct process_table *table, uint64_t now_ns, uint64_t within_ns)
{
    bool ending = false;
    for (size_t i = table->exiting.count; i--;) {
        struct program *program = table->exiting.items[i];
        bool due = now_ns - MIN(now_ns, program->leader_exit_ns) < within_ns;
        if (program->end_ns == PROGRAM_RUNNING && due && proc_has_ended(program->pid))
            end_program(table, program, program->leader_exit_ns, true);
        if (program->end_ns == PROGRAM_RUNNING) {
            ending |= due;
            continue;
        }
        table->exiting.items[i] = table->exiting.items[--table->exiting.count];
        program_release(program);
    }
    return ending;
}

bool process_table_settle(struct process_table *table, uint64_t now_ns)
{
    bool ending = check_exits(table, now_ns, EXIT_WATCH_NS);
    for (size_t i = 0; i < table->unsettled.count; i++) {
        struct program *program = table->unsettled.items[i];
        program->changed = false;
        table->config.observer.program_changed(table->config.observer.context, program);
    }
    program_list_clear(&table->unsettled);
    return ending;
}

size_t process_table_running(const struct process_table *table)
{
    return table->running;
}

struct unmap_check {
    struct file_key file;
    bool mapped;
};

static void find_file(void *context, const struct mapping_report *report)
{
    struct unmap_check *check = context;
    check->mapped |= memcmp(&report->file, &check->file, sizeof(check->file)) == 0;
}

/* The kernel does not report munmap. That matters only for a deleted file, which an open descriptor keeps on disk. */
static void drop_unmapped_files(struct process_table *table, struct program *program, const struct hash_table *deleted,
                                uint64_t now_ns)
{
    for (size_t i = program->space.current.count; i--;) {
        struct mapping mapping = program->space.current.items[i];
        if (mapping.module == program->executable || !hash_table_find(deleted, &mapping.module))
            continue;
        struct unmap_check check = {mapping.file, false};
        if (proc_visit_mappings(proc_live_thread(program->pid), find_file, &check) < 0 || check.mapped)
            continue;
        pthread_mutex_lock(&program->mutex);
        address_space_unmap(&program->space, mapping.start, mapping.limit, now_ns);
        pthread_mutex_unlock(&program->mutex);
        note_change(table, program);
    }
}

/* Cuts the chain at the first program that ended long enough ago. Counting from when a sweep first saw the end gives
 * collectors their turn even after the whole profiler was stopped for a while. */
static struct program *cut_expired(struct program **link, uint64_t now_ns)
{
    for (; *link; link = &(*link)->earlier) {
        struct program *program = *link;
        if (program->end_ns == PROGRAM_RUNNING)
            continue;
        if (!program->end_noticed_ns)
            program->end_noticed_ns = now_ns;
        if (now_ns - program->end_noticed_ns >= LINGER_NS) {
            *link = NULL;
            return program;
        }
    }
    return NULL;
}

/* Most processes never change their title, so each look that finds the same one puts the next one further off. */
static void check_title(struct process_table *table, struct program *program, uint64_t now_ns)
{
    if (!program->identity->title || now_ns - program->title_checked_ns < program->title_pause_ns)
        return;
    bool is_old = identity_title_is_old(program->identity);
    if (is_old)
        describe_again(table, program);
    uint64_t first_pause_ns = program->start_ns ? NS_PER_S : LONGEST_TITLE_PAUSE_NS / 4;
    program->title_pause_ns =
        is_old ? 5 * NS_PER_S : MIN(MAX(3 * program->title_pause_ns, first_pause_ns), LONGEST_TITLE_PAUSE_NS);
    program->title_checked_ns = now_ns;
}

void process_table_sweep(struct process_table *table, uint64_t now_ns)
{
    check_exits(table, now_ns, UINT64_MAX);
    bool has_new_places = locator_refresh(table->locator);
    struct hash_table deleted = HASH_SET_OF(struct module *);
    if (now_ns - table->unmap_check_ns >= UNMAP_CHECK_NS) {
        table->unmap_check_ns = now_ns;
        module_cache_list_deleted(table->modules, &deleted);
    }

    for (size_t i = table->processes.count; i--;) {
        struct process *process = hash_table_at(&table->processes, i);
        struct program *program = process->latest;
        if (has_new_places && set_placement(program, locator_latest(table->locator, program->placement)))
            describe_again(table, program);
        if (program->end_ns == PROGRAM_RUNNING)
            check_title(table, program, now_ns);
        if (deleted.count && program->end_ns == PROGRAM_RUNNING)
            drop_unmapped_files(table, program, &deleted, now_ns);
        if (program->space.retired.count) {
            pthread_mutex_lock(&program->mutex);
            address_space_forget_retired(&program->space, now_ns - LINGER_NS);
            pthread_mutex_unlock(&program->mutex);
        }
        if (program->end_ns == PROGRAM_RUNNING && !program->earlier)
            continue;
        pthread_mutex_lock(&table->mutex);
        struct program *expired = cut_expired(&process->latest, now_ns);
        if (!process->latest)
            hash_table_remove(&table->processes, process);
        pthread_mutex_unlock(&table->mutex);
        release_chain(table, expired);
    }
    hash_table_clear(&deleted);
    module_cache_sweep(table->modules, now_ns, table->config.observer.module_evicted, table->config.observer.context);
}
