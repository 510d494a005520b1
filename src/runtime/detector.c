#include "runtime/detector.h"

#include "base/hash_table.h"
#include "process/memory_access.h"
#include "runtime/frame_gaps.h"
#include "runtime/table.h"

#define FIRST_RETRY_NS (10 * NS_PER_MS)
#define LONGEST_RETRY_NS (2 * NS_PER_S)

struct starting_program {
    struct program *program; /* held */
    uint64_t due_ns;
    uint64_t pause_ns;
};

struct detector {
    struct detector_config config;
    struct runtime_context contexts[RUNTIME_ID_COUNT];
    struct hash_table starting;
};

static bool open_context(struct detector *detector, uint32_t id)
{
    /* Few nodes run every runtime hard, so each may take more than an even share. */
    size_t share_bytes = detector->config.max_bytes / 4;
    struct runtime_context *context = &detector->contexts[id];
    *context = (struct runtime_context){.ops = runtime_table[id],
                                        .id = id,
                                        .log = detector->config.log,
                                        .counters = detector->config.counters,
                                        .names = runtime_names_new(runtime_table[id]->path, share_bytes / 2),
                                        .max_cache_bytes = share_bytes};
    return context->names && (!context->ops->shared_new || (context->shared = context->ops->shared_new(context)));
}

struct detector *detector_new(const struct detector_config *config)
{
    struct detector *detector = malloc(sizeof(*detector));
    if (!detector)
        return NULL;
    *detector = (struct detector){.config = *config, .starting = HASH_TABLE_OF(struct starting_program, program)};
    for (uint32_t id = 1; id < RUNTIME_ID_COUNT; id++) {
        if (!open_context(detector, id)) {
            detector_free(detector);
            return NULL;
        }
    }
    return detector;
}

void detector_free(struct detector *detector)
{
    if (!detector)
        return;
    for (size_t i = 0; i < detector->starting.count; i++)
        program_release(((struct starting_program *)hash_table_at(&detector->starting, i))->program);
    hash_table_clear(&detector->starting);
    for (uint32_t id = 1; id < RUNTIME_ID_COUNT; id++) {
        struct runtime_context *context = &detector->contexts[id];
        if (context->shared && context->ops->shared_free)
            context->ops->shared_free(context->shared);
        runtime_names_free(context->names);
    }
    free(detector);
}

static const struct runtime_module *analysis_of(struct detector *detector, struct module *module)
{
    for (uint32_t id = 1; !module->analysed && module->file && !module->runtime && id < RUNTIME_ID_COUNT; id++) {
        struct runtime_context *context = &detector->contexts[id];
        struct runtime_module *analysis =
            runtime_table[id]->analyse ? runtime_table[id]->analyse(context, module) : NULL;
        if (analysis) {
            analysis->context = context;
            module->runtime = &analysis->attachment;
        }
    }
    if (!module->analysed && module->file && !module->runtime)
        module->runtime = (struct attachment *)frame_gaps_analyse(module);
    module->analysed = true;
    return (const struct runtime_module *)module->runtime;
}

static bool find_candidate(struct detector *detector, const struct runtime_context *context,
                           struct runtime_candidate *candidate)
{
    const struct address_space *space = &candidate->program->space;
    for (size_t i = 0; i < space->current.count; i++) {
        const struct mapping *mapping = &space->current.items[i];
        /* The kernel's vsyscall page lies above all user addresses. */
        if (!context->ops->analyse && !mapping->module->file && mapping->start <= INT64_MAX)
            return true;
        const struct runtime_module *analysis = analysis_of(detector, mapping->module);
        if (analysis && analysis->context == context && !analysis->unsupported) {
            candidate->mapping = mapping;
            candidate->module = analysis;
            return true;
        }
    }
    return false;
}

static enum runtime_verdict offer(struct detector *detector, struct runtime_context *context, struct program *program)
{
    struct runtime_candidate candidate = {.program = program};
    if (!find_candidate(detector, context, &candidate))
        return RUNTIME_ABSENT;
    struct runtime_list *list = runtime_list_make(program);
    if (!list)
        return RUNTIME_NOT_READY;
    struct program *parent = detector->config.find_parent(detector->config.context, program);
    candidate.parent = runtime_find(parent, context->id);
    if (candidate.parent)
        pthread_mutex_lock(&candidate.parent->mutex);
    struct runtime *runtime = NULL;
    enum runtime_verdict verdict = context->ops->attach(context, &candidate, &runtime);
    if (candidate.parent)
        pthread_mutex_unlock(&candidate.parent->mutex);
    program_release(parent);
    if (verdict == RUNTIME_ATTACHED) {
        runtime->context = context;
        runtime->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        atomic_store(&list->by_id[context->id], runtime);
        detector->config.settings_changed(detector->config.context, program);
    }
    return verdict;
}

static enum runtime_verdict detect(struct detector *detector, struct program *program)
{
    bool is_starting = false, is_named = false;
    for (uint32_t id = 1; id < RUNTIME_ID_COUNT; id++) {
        struct runtime_context *context = &detector->contexts[id];
        if (is_named && !context->ops->analyse)
            continue;
        enum runtime_verdict verdict = runtime_find(program, id) ? RUNTIME_ATTACHED : offer(detector, context, program);
        is_starting |= verdict == RUNTIME_NOT_READY;
        is_named |= verdict != RUNTIME_ABSENT && context->ops->names_generated_code;
    }
    return is_starting ? RUNTIME_NOT_READY : RUNTIME_ABSENT;
}

static void review_gaps(struct detector *detector, struct program *program)
{
    /* A search stops at its runtime's file, and a later one may hold an interpreter that cannot be read. */
    for (size_t i = 0; i < program->space.current.count; i++)
        analysis_of(detector, program->space.current.items[i].module);
    frame_gaps_review(program);
    if (program->access_is_checked || program->detail == DETAIL_NONE)
        return;
    program->access_is_checked = true;
    memory_access_check(program);
}

void detector_examine(struct detector *detector, struct program *program, uint64_t now_ns)
{
    detector_refresh(detector, program);
    enum runtime_verdict verdict = detect(detector, program);
    review_gaps(detector, program);
    if (verdict != RUNTIME_NOT_READY)
        return;
    bool created = false;
    struct starting_program *starting = hash_table_insert(&detector->starting, &program, &created);
    if (created)
        program_hold(program);
    if (starting)
        *starting = (struct starting_program){program, now_ns + FIRST_RETRY_NS, FIRST_RETRY_NS};
}

uint64_t detector_retry(struct detector *detector, uint64_t now_ns)
{
    uint64_t due_ns = UINT64_MAX;
    for (size_t i = detector->starting.count; i--;) {
        struct starting_program *starting = hash_table_at(&detector->starting, i);
        struct program *program = starting->program;
        bool due = now_ns >= starting->due_ns;
        if (program->end_ns != PROGRAM_RUNNING || (due && detect(detector, program) != RUNTIME_NOT_READY)) {
            frame_gaps_review(program);
            hash_table_remove(&detector->starting, starting);
            program_release(program);
            continue;
        }
        if (due) {
            starting->pause_ns = MIN(starting->pause_ns * 3 / 2, LONGEST_RETRY_NS);
            starting->due_ns = now_ns + starting->pause_ns;
        }
        due_ns = MIN(due_ns, starting->due_ns);
    }
    return due_ns;
}

void detector_refresh(struct detector *detector UNUSED, struct program *program)
{
    struct runtime *runtimes[RUNTIME_ID_COUNT];
    for (size_t i = 0, count = runtimes_of(program, runtimes); i < count; i++) {
        /* A collector that holds the lock may be stuck on the target's memory, and the next turn comes soon. */
        if (!runtimes[i]->context->ops->refresh || pthread_mutex_trylock(&runtimes[i]->mutex) != 0)
            continue;
        runtimes[i]->context->ops->refresh(runtimes[i], program);
        pthread_mutex_unlock(&runtimes[i]->mutex);
    }
}

bool detector_add_records(struct detector *detector, enum profile_kind kind, const struct window *window, bool peek,
                          struct sample_set *set)
{
    for (uint32_t id = 1; id < RUNTIME_ID_COUNT; id++) {
        struct runtime_context *context = &detector->contexts[id];
        if (context->ops->add_records && !context->ops->add_records(context, kind, window, peek, set))
            return false;
    }
    return true;
}
