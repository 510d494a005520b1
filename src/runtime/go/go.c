/* Go. Its frames are native ones, with unwind rules and symbols from its own table; what is left for a runtime to do is
 * to report the records of allocations and waits that the program keeps of itself, its suspended goroutines, and
 * their labels. */
#include <errno.h>

#include "runtime/go/goroutines.h"
#include "runtime/go/labels.h"
#include "runtime/go/watcher.h"

struct go {
    struct runtime base;
    struct goroutines *goroutines; /* NULL if they are not read */
    struct go_gc_times gc_times;
    uint64_t bias;
};

static void *shared_new(const struct runtime_context *context)
{
    return go_watcher_new(context->max_cache_bytes);
}

static void shared_free(void *shared)
{
    go_watcher_free(shared);
}

static void destroy_module(struct attachment *attachment)
{
    go_file_free(((struct go_module *)attachment)->table);
    free(attachment);
}

static struct runtime_module *analyse(struct runtime_context *context UNUSED, struct module *file_module)
{
    struct go_variables variables = {0};
    struct go_file *table = go_file_open(file_module->file, &variables);
    struct go_module *module = table || errno == ENOTSUP ? calloc(1, sizeof(*module)) : NULL;
    if (!module) {
        go_file_free(table);
        return NULL;
    }
    module->base.attachment.destroy = destroy_module;
    module->table = table;
    module->variables = variables;
    return &module->base;
}

static void destroy_runtime(struct attachment *attachment)
{
    goroutines_free(((struct go *)attachment)->goroutines);
    free(attachment);
}

static bool follow(struct runtime_context *context, const struct runtime_candidate *candidate, struct go *go)
{
    const struct go_variables *variables = &((const struct go_module *)candidate->module)->variables;
    const struct mapping *mapping = candidate->mapping;
    if (variables->goroutines &&
        !(go->goroutines = goroutines_new(context, variables, mapping->module->source, mapping->bias)))
        return false;
    go->gc_times = variables->gc_times;
    go->bias = mapping->bias;
    go->base.settings = go_labels_settings(variables, go->bias);
    go->base.sits_out_walks = !variables->sets_labels;
    go_gc_times_attach(&go->gc_times, go->bias, &go->base, candidate->program);
    return go_watcher_add(context->shared, candidate, &go->base);
}

static enum runtime_verdict attach(struct runtime_context *context, const struct runtime_candidate *candidate,
                                   struct runtime **runtime)
{
    struct go *go = calloc(1, sizeof(*go));
    if (!go)
        return RUNTIME_NOT_READY;
    go->base.attachment.destroy = destroy_runtime;
    go->base.sits_out_walks = true;
    /* Go's runtime does not run on in a fork, whose records are its parent's. A fork of a Go program is about to exec.
     */
    if (candidate->is_inherited && candidate->mapping->module == candidate->program->executable)
        go->base.alloc_source = ALLOC_SOURCE_GO;
    if (!candidate->is_inherited && !follow(context, candidate, go)) {
        destroy_runtime(&go->base.attachment);
        return RUNTIME_NOT_READY;
    }
    *runtime = &go->base;
    return RUNTIME_ATTACHED;
}

static void begin(struct runtime *runtime UNUSED, struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    go_labels_begin(walk, cursor);
}

static void read_context(struct runtime *runtime UNUSED, struct program *program UNUSED,
                         const struct runtime_walk *walk, struct context_reading *reading)
{
    go_labels_read(walk->words, walk->word_count, reading);
}

static enum task_verdict read_tasks(struct runtime *runtime, struct task_reading *reading)
{
    struct goroutines *goroutines = ((struct go *)runtime)->goroutines;
    return goroutines ? goroutines_read(goroutines, reading) : TASKS_UNUSED;
}

static struct gc_pause find_pause(struct runtime *runtime, const struct pause_query *query)
{
    const struct go *go = (struct go *)runtime;
    return go_gc_times_find_pause(&go->gc_times, go->bias, runtime, query);
}

static void first_read(struct runtime *runtime)
{
    go_watcher_read_first(runtime->context->shared, runtime);
}

static bool add_records(struct runtime_context *context, enum profile_kind kind, const struct window *window, bool peek,
                        struct sample_set *set)
{
    return go_watcher_report(context->shared, (struct go_report){context->symbols, kind, window, peek, set, 0});
}

const struct runtime_ops go_runtime = {
    .path = "[go]",
    .launcher = "go/bin/go",
    .attaches_without_reading = true,
    .shared_new = shared_new,
    .shared_free = shared_free,
    .analyse = analyse,
    .attach = attach,
    .first_read = first_read,
    .begin = begin,
    .read_context = read_context,
    .find_pause = find_pause,
    .add_records = add_records,
    .read_tasks = read_tasks,
    .tasks_name = "goroutines",
    .always_has_tasks = true,
};
