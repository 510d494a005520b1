#include "collect/memory_watch.h"

#include <stdio.h>

#include "collect/alloc_source.h"
#include "process/proc_memory.h"
#include "runtime/runtime.h"

#define MAX_LISTED 2048
#define MAX_READ_BETWEEN 32
#define READ_BETWEEN_NS (250 * NS_PER_MS)
/* Most processes end sooner, and are not worth a reading. */
#define SETTLED_NS (250 * NS_PER_MS)

struct watched {
    struct watched_key {
        uint64_t pid;
        uint64_t start_ns;
    } key;
    uint64_t tried_ns;
    bool lacks_memory; /* as a kernel thread does */
    struct process_memory memory;
};

struct memory_watch {
    struct clock *clock;
    struct engine *engine;
    struct hash_table programs;
    uint64_t reported_until_ns;
    uint64_t window_start_ns;
};

struct memory_watch *memory_watch_new(const struct collector_config *config)
{
    struct memory_watch *watch = malloc(sizeof(*watch));
    if (watch)
        *watch = (struct memory_watch){
            .clock = config->clock, .engine = config->engine, .programs = HASH_TABLE_OF(struct watched, key)};
    return watch;
}

void memory_watch_free(struct memory_watch *watch)
{
    if (watch)
        hash_table_clear(&watch->programs);
    free(watch);
}

static void take_reading(struct memory_watch *watch, struct watched *watched, struct program *program, bool with_swap)
{
    struct process_memory *memory = &watched->memory;
    struct memory_reading reading = {.time_ns = watch->clock->now_ns(watch->clock),
                                     .java_heap = memory->last.java_heap};
    watched->tried_ns = reading.time_ns;
    if (watched->lacks_memory || !proc_read_memory(program->pid, with_swap, &reading)) {
        struct module *executable = program_executable(program);
        watched->lacks_memory = !executable && !program->start_ns && !memory->last.time_ns;
        module_release(executable);
        return;
    }
    runtimes_read_heap(program, &reading.java_heap);
    struct process_identity *identity = program_identity(program);
    const char *comm = identity ? process_identity_label(identity, "comm") : NULL;
    snprintf(memory->comm, sizeof(memory->comm), "%s", comm ?: "");
    process_identity_release(identity);
    memory->pid = program->pid;
    memory->last = reading;
    if (!memory->first.time_ns)
        memory->first = reading;
}

static bool read_programs(struct memory_watch *watch, const program_list *programs, const struct window *window,
                          bool reads_all)
{
    if (window->start_ns != watch->window_start_ns && window->start_ns != watch->reported_until_ns)
        hash_table_clear(&watch->programs); /* from before a pause */
    watch->window_start_ns = window->start_ns;
    uint64_t now_ns = watch->clock->now_ns(watch->clock);
    bool with_swap = proc_machine_has_swapped();
    size_t named = 0;
    for (size_t i = 0; i < programs->count; i++) {
        struct program *program = programs->items[i];
        if (program->end_ns != PROGRAM_RUNNING || program->detail == DETAIL_NONE ||
            program->start_ns >= window->end_ns || (!reads_all && program->start_ns + SETTLED_NS > now_ns))
            continue;
        struct watched *watched =
            hash_table_insert(&watch->programs, &(struct watched_key){program->pid, program->start_ns}, NULL);
        if (!watched)
            return false;
        bool is_due = program->is_named && named++ < MAX_READ_BETWEEN && watched->tried_ns + READ_BETWEEN_NS <= now_ns;
        if (reads_all || is_due || !watched->tried_ns)
            take_reading(watch, watched, program, with_swap);
        if (reads_all)
            watched->memory.has_live_heap = alloc_source_of(program, watch->engine) != ALLOC_SOURCE_PAGEFAULT;
    }
    return true;
}

bool memory_watch_review(struct memory_watch *watch, const program_list *programs, const struct window *window)
{
    return read_programs(watch, programs, window, false);
}

static int compare_sizes(const void *left, const void *right)
{
    const struct memory_reading *a = &((const struct process_memory *)left)->last,
                                *b = &((const struct process_memory *)right)->last;
    uint64_t a_bytes = a->resident_bytes + a->swapped_bytes, b_bytes = b->resident_bytes + b->swapped_bytes;
    return (a_bytes < b_bytes) - (a_bytes > b_bytes);
}

static void keep_largest(struct sample_set *set)
{
    static const struct coverage_gap unlisted = {PROFILE_BIT(PROFILE_ALLOC), COVERAGE_PARTIAL,
                                                 "the resident memory of all but the 2,048 largest processes",
                                                 "Select fewer processes"};
    process_memory_list *list = sample_set_memory(set);
    if (list->count)
        qsort(list->items, list->count, sizeof(*list->items), compare_sizes);
    if (list->count <= MAX_LISTED)
        return;
    coverage_add(sample_set_coverage(set), NULL, &unlisted);
    list->count = list->capacity = MAX_LISTED;
    list->items = reallocarray(list->items, MAX_LISTED, sizeof(*list->items)) ?: list->items;
}

bool memory_watch_report(struct memory_watch *watch, const program_list *programs, const struct window *window,
                         bool peek, struct sample_set *set)
{
    uint64_t began_ns = watch->clock->now_ns(watch->clock);
    bool is_whole = read_programs(watch, programs, window, true);
    for (size_t i = watch->programs.count; i--;) {
        struct watched *watched = hash_table_at(&watch->programs, i);
        struct process_memory *memory = &watched->memory;
        memory->has_live_heap &= watched->tried_ns >= began_ns;
        /* One that has ended is listed only if it was read more than once, so that brief ones do not fill the list. */
        if (memory->last.time_ns >= began_ns || memory->last.time_ns > memory->first.time_ns)
            is_whole &= array_push(sample_set_memory(set), *memory);
        if (!peek && watched->tried_ns < began_ns)
            hash_table_remove(&watch->programs, watched);
        else if (!peek)
            watched->memory.first = watched->memory.last;
    }
    keep_largest(set);
    if (!peek)
        watch->reported_until_ns = window->end_ns;
    return is_whole;
}
