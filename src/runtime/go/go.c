/* Go. Its frames are native ones, with rules and names from its own table; what is left for a runtime to do is to
 * report the allocation and mutex records that the program keeps of itself. */
#include <math.h>

#include "base/arch/ticks.h"
#include "base/clock.h"
#include "model/wait.h"
#include "runtime/go/records.h"
#include "runtime/go/variables.h"
#include "runtime/runtime.h"

/* The records go with the process, so a young one is read each second in case it ends before the window does. */
#define YOUNG_NS (60 * NS_PER_S)
/* Counts that are older than this at a window's start include a pause. */
#define FRESH_NS NS_PER_S
#define START_UP_NS (100 * NS_PER_MS)

struct go_module {
    struct runtime_module base;
    struct go_table *table;
    struct go_variables variables;
    atomic_bool told_of_no_sampling;
};

struct go_runtime {
    struct runtime base;
    struct go_module *module;
    struct module *file_module;
    struct go_program program;
    int64_t sampling_rate;
    int64_t mutex_rate;
    uint64_t attach_ns;
    uint64_t attach_ticks;
    atomic_bool told_of_overflow;
    struct go_list {
        struct go_records records;
        uint64_t reported_until_ns; /* 0 before the first window */
    } memory, mutexes;
};

static void destroy_module(struct attachment *attachment)
{
    go_table_free(((struct go_module *)attachment)->table);
    free(attachment);
}

static struct runtime_module *analyse(struct runtime_context *context UNUSED, struct module *file_module)
{
    struct go_table *table = go_table_open(file_module->file, NULL);
    struct go_module *module = table ? calloc(1, sizeof(*module)) : NULL;
    if (!module) {
        go_table_free(table);
        return NULL;
    }
    module->base.attachment.destroy = destroy_module;
    module->table = table;
    module->variables = go_variables_find(file_module->file, table);
    return &module->base;
}

static void destroy_runtime(struct attachment *attachment)
{
    struct go_runtime *go = (struct go_runtime *)attachment;
    go_records_clear(&go->memory.records);
    go_records_clear(&go->mutexes.records);
    module_release(go->file_module);
    free(go);
}

static void read_rate(const struct go_runtime *go, uint64_t variable, int64_t *rate)
{
    int64_t value;
    if (variable && proc_read_memory(go->program.tid, variable + go->program.bias, &value, sizeof(value)))
        *rate = value;
}

static void read_list(struct go_runtime *go, struct go_list *list)
{
    const struct go_variables *variables = &go->module->variables;
    read_rate(go, variables->sampling_rate, &go->sampling_rate);
    read_rate(go, variables->mutex_rate, &go->mutex_rate);
    go_records_read(&list->records, &go->program, variables->candidates, variables->candidate_count);
}

static void mark_reported(struct go_list *list)
{
    for (size_t i = 0; i < list->records.list.count; i++) {
        struct go_record *record = &list->records.list.items[i];
        record->reported[GO_COUNT] = record->values[GO_COUNT];
        record->reported[GO_TICKS] = record->values[GO_TICKS];
    }
}

/* The program turns its sampling off as it starts, and may turn it on again itself. */
static void choose_source(struct go_runtime *go, struct runtime_context *context, uint32_t pid)
{
    read_rate(go, go->module->variables.sampling_rate, &go->sampling_rate);
    bool is_readable = go->module->variables.sampling_rate && !go->memory.records.has_unknown_layout;
    go->base.alloc_source = is_readable && go->sampling_rate > 0 ? ALLOC_SOURCE_GO : ALLOC_SOURCE_PAGEFAULT;
    if (go->base.alloc_source == ALLOC_SOURCE_GO || atomic_exchange(&go->module->told_of_no_sampling, true))
        return;
    log_warning(context->log, "%s (%u) %s; showing page faults instead", go->program.source->path, pid,
                is_readable ? "has Go's allocation sampling off, as does any program that neither imports "
                              "net/http/pprof nor sets runtime.MemProfileRate"
                            : "keeps its allocation records in a way that Quartet cannot read");
}

static enum runtime_verdict attach(struct runtime_context *context, const struct runtime_candidate *candidate,
                                   struct runtime **runtime)
{
    struct program *program = candidate->program;
    struct go_runtime *go = calloc(1, sizeof(*go));
    if (!go)
        return RUNTIME_NOT_READY;
    go->base.attachment.destroy = destroy_runtime;
    go->module = (struct go_module *)candidate->module;
    go->file_module = module_hold(candidate->mapping->module);
    go->program =
        (struct go_program){program->pid, candidate->mapping->bias, go->file_module->source, go->module->table};
    go->attach_ns = clock_monotonic_ns();
    go->attach_ticks = arch_ticks();
    go->sampling_rate = 1; /* a program that has already ended is not worth a message */
    go_records_init(&go->memory.records, GO_RECORD_MEMORY, context->max_cache_bytes);
    go_records_init(&go->mutexes.records, GO_RECORD_MUTEX, context->max_cache_bytes / 4);
    if (program->start_ns) /* it has not set its rate yet */
        go->base.alloc_source = ALLOC_SOURCE_GO;
    else
        choose_source(go, context, program->pid);
    /* What it did before it was followed belongs to no window. A fork's copy of the records is its parent's past. */
    if (!program->start_ns || candidate->parent) {
        read_list(go, &go->memory);
        read_list(go, &go->mutexes);
        mark_reported(&go->memory);
        mark_reported(&go->mutexes);
    }
    *runtime = &go->base;
    return RUNTIME_ATTACHED;
}

static bool refresh(struct runtime *runtime, struct program *program)
{
    struct go_runtime *go = (struct go_runtime *)runtime;
    if (clock_monotonic_ns() - go->attach_ns > START_UP_NS)
        choose_source(go, runtime->context, program->pid);
    if (program->start_ns && clock_monotonic_ns() - go->attach_ns < YOUNG_NS) {
        read_list(go, &go->memory);
        read_list(go, &go->mutexes);
    }
    return false;
}

static void translate(struct runtime *runtime UNUSED, const struct runtime_sample *sample, struct runtime_stack *stack)
{
    for (size_t i = 0; i < sample->depth; i++)
        runtime_stack_add(stack, sample->frames[i]);
}

/* A block is sampled with a chance that grows with its size. */
static double blocks_per_sample(const struct go_runtime *go, const struct go_record *record)
{
    return go->sampling_rate <= 1 || !record->block_bytes
               ? 1
               : -1 / expm1(-(double)record->block_bytes / (double)go->sampling_rate);
}

static void memory_values(const struct go_runtime *go, const struct go_record *record, bool is_live,
                          int64_t values[PROFILE_MAX_VALUES])
{
    double scale = blocks_per_sample(go, record);
    double allocated = scale * (double)(record->values[GO_COUNT] - record->reported[GO_COUNT]);
    double live =
        is_live ? scale * (double)record->values[go->memory.records.has_collected ? GO_LIVE_COUNT : GO_COUNT] : 0;
    values[0] = llround(allocated);
    values[1] = llround(allocated * (double)record->block_bytes);
    values[2] = llround(live);
    values[3] = llround(live * (double)record->block_bytes);
}

static void mutex_values(const struct go_runtime *go, const struct go_record *record, double ns_per_tick,
                         int64_t values[PROFILE_MAX_VALUES])
{
    double scale = (double)MAX(go->mutex_rate, 1);
    values[WAIT_VALUE_COUNT] = llround(scale * (double)(record->values[GO_COUNT] - record->reported[GO_COUNT]));
    values[WAIT_VALUE_BLOCKED] =
        llround(scale * ns_per_tick * (double)(record->values[GO_TICKS] - record->reported[GO_TICKS]));
}

static void contribute(struct runtime *runtime, struct program *program, enum profile_kind kind,
                       const struct window *window, bool peek, struct sample_set *set)
{
    struct go_runtime *go = (struct go_runtime *)runtime;
    bool is_memory = kind == PROFILE_ALLOC;
    struct go_list *list = is_memory ? &go->memory : &go->mutexes;
    if (is_memory ? runtime->alloc_source != ALLOC_SOURCE_GO : !go->attach_ticks)
        return;
    bool is_running = program->end_ns == PROGRAM_RUNNING;
    if (is_running)
        read_list(go, list);
    uint64_t counted_since_ns = list->reported_until_ns ? list->reported_until_ns : go->attach_ns + FRESH_NS;
    if (counted_since_ns < window->start_ns) {
        mark_reported(list);
        sample_set_counters(set)->lost += !peek;
    }

    double ns_per_tick =
        (double)(clock_monotonic_ns() - go->attach_ns) / (double)MAX(arch_ticks() - go->attach_ticks, 1);
    uint32_t thread = program_add_first_thread(program, set);
    for (size_t i = 0; i < list->records.list.count; i++) {
        const struct go_record *record = &list->records.list.items[i];
        struct sample_row row = {0};
        if (is_memory)
            memory_values(go, record, is_running || window->ended_by_exit, row.values);
        else
            mutex_values(go, record, ns_per_tick, row.values);
        if (sample_row_is_empty(&row))
            continue;
        row.key = (struct sample_key){
            .thread = thread,
            .variant = is_memory ? ALLOC_SOURCE_GO : WAIT_OF_TASKS,
            .stack =
                program->detail == DETAIL_TOTALS
                    ? sample_set_add_marker(set, MARKER_TOTALS_ONLY)
                    : sample_set_import(set, list->records.store, (struct sample_key){.stack = record->stack}).stack};
        int64_t *values = sample_set_values(set, row.key);
        for (size_t value = 0; value < PROFILE_MAX_VALUES; value++)
            values[value] += row.values[value];
        sample_set_counters(set)->samples++;
    }
    sample_set_counters(set)->overflow += list->records.overflowed || list->records.pools.count;
    if (list->records.overflowed && !atomic_exchange(&go->told_of_overflow, true))
        log_warning(runtime->context->log,
                    "some of Go's profile records in process %u do not fit in memory, so their values are missing; "
                    "raise --max-memory to get them",
                    program->pid);
    if (!peek) {
        mark_reported(list);
        list->reported_until_ns = window->end_ns;
    }
}

const struct runtime_ops go_runtime = {
    .path = "[go]",
    .analyse = analyse,
    .attach = attach,
    .refresh = refresh,
    .translate = translate,
    .contribute = contribute,
};
