/* .NET. Its frames are walked by their frame pointers, and named from the runtime's own tables a moment later. That is
 * sound since it never frees or moves a method's code, but for two kinds. A method that was made while running can go
 * at any collection, so all of those have one name. An assembly that can be unloaded has a mapping to itself, so its
 * names count only while that lasts. */
#include <stdio.h>
#include <string.h>

#include "runtime/dotnet/metadata.h"
#include "runtime/dotnet/prologue.h"
#include "runtime/dotnet/step.h"

#define STUB_NAME "[.NET stub]"
/* A new method takes about a hundred. */
#define MAX_READS_FOR_A_SAMPLE 32768

static const struct coverage_gap awaits = {
    PROFILE_BIT(PROFILE_OFFCPU), COVERAGE_PARTIAL,
    "the time that .NET tasks spend in await, since they block no thread; only waits of threads are shown", NULL};

struct dotnet {
    struct runtime runtime;
    struct module *module; /* held, since it owns the findings */
    const struct dotnet_module *clr;
    uint64_t bias;
    uint64_t range_map;
    uint64_t code_realm;   /* names by address, with the number of dotnet_return_slot */
    uint64_t method_realm; /* and by MethodDesc */
    size_t sample_reads;
    bool told_of_awaits;
};

static void destroy(struct attachment *attachment)
{
    struct dotnet *dotnet = (struct dotnet *)attachment;
    module_release(dotnet->module);
    free(dotnet);
}

static enum runtime_verdict attach(struct runtime_context *context, const struct runtime_candidate *candidate,
                                   struct runtime **runtime)
{
    struct dotnet *dotnet = malloc(sizeof(*dotnet));
    if (!dotnet)
        return RUNTIME_NOT_READY;
    *dotnet = (struct dotnet){.runtime.attachment.destroy = destroy,
                              .module = module_hold(candidate->mapping->module),
                              .clr = (const struct dotnet_module *)candidate->module,
                              .bias = candidate->mapping->bias,
                              .code_realm = name_cache_new_realm(context->shared),
                              .method_realm = name_cache_new_realm(context->shared)};
    *runtime = &dotnet->runtime;
    return RUNTIME_ATTACHED;
}

static int step(struct runtime *runtime UNUSED, struct runtime_walk *walk, struct unwind_cursor *cursor,
                struct unwind_memory *memory)
{
    return dotnet_step_frame(walk, cursor, memory);
}

static bool name_method(const struct dotnet *dotnet, struct dotnet_reader *reader, const struct dotnet_code *code,
                        struct cached_name *name)
{
    struct name_cache *names = dotnet->runtime.context->shared;
    struct name_key key = {dotnet->method_realm, code->method};
    if (!code->is_collectible && name_cache_find(names, key, name))
        return true;
    struct dotnet_method method = code->method ? dotnet_read_method(reader, code->method) : (struct dotnet_method){0};
    *name = (struct cached_name){0};
    if (!method.row)
        snprintf(name->function, sizeof(name->function), "%s", code->method ? "[dynamic method]" : STUB_NAME);
    if (reader->failed || (method.row && !dotnet_read_name(reader, method, name)))
        return false;
    if (!code->is_collectible)
        name_cache_put(names, key, name);
    return true;
}

static uint32_t find_return_slot(const struct dotnet_reader *reader, const struct dotnet_code *code, uint64_t address,
                                 bool is_leaf)
{
    uint8_t start[DOTNET_PROLOGUE_BYTES], around[4] = {0};
    if (!code->method)
        return is_leaf ? 0 : DOTNET_HAS_FRAME;
    return process_access_read(reader->access, code->start, start, sizeof(start)) &&
                   (!is_leaf || process_access_read(reader->access, address - 1, around, sizeof(around)))
               ? dotnet_return_slot(start, address - code->start, around)
               : DOTNET_HAS_FRAME;
}

/* A heap's mapping grows with its code. One that can be freed is not trusted to be the same after that. */
static bool is_still_mapped(const struct runtime_sample *sample, uint64_t address, bool may_have_grown)
{
    struct program *program = sample->program;
    pthread_mutex_lock(&program->mutex);
    const struct mapping *then = address_space_find(&program->space, address, sample->time_ns);
    const struct mapping *now = address_space_find(&program->space, address, UINT64_MAX);
    bool is_same = then && now && MAX(then->repeated_ns, now->repeated_ns) < sample->time_ns &&
                   (then == now || (may_have_grown && then->module == now->module && then->bias == now->bias));
    pthread_mutex_unlock(&program->mutex);
    return is_same;
}

static bool find_name(struct dotnet *dotnet, const struct runtime_sample *sample, uint64_t address, bool is_leaf,
                      struct cached_name *name)
{
    struct name_cache *names = dotnet->runtime.context->shared;
    struct name_key key = {dotnet->code_realm, address};
    if (name_cache_find(names, key, name))
        return is_still_mapped(sample, address, true);
    struct dotnet_reader reader = {.access = sample->program->access,
                                   .layout = &dotnet->clr->findings.layout,
                                   .failed = dotnet->sample_reads > MAX_READS_FOR_A_SAMPLE};
    /* The table for debuggers begins with it, once the runtime has started. */
    if (!dotnet->range_map)
        dotnet->range_map = dotnet_read_pointer(&reader, dotnet->bias + dotnet->clr->findings.debugger_table);
    struct dotnet_code code;
    bool is_named = dotnet->range_map && dotnet_find_code(&reader, dotnet->range_map, address, &code) &&
                    name_method(dotnet, &reader, &code, name);
    dotnet->sample_reads += reader.reads;
    if (!is_named)
        return false;
    name->number = find_return_slot(&reader, &code, address, is_leaf);
    if (!code.is_collectible)
        name_cache_put(names, key, name);
    return is_still_mapped(sample, address, !code.is_collectible || !name->file[0]);
}

/* Code of the runtime's making lies in no ELF file. */
static bool is_managed(const struct runtime_sample *sample, uint64_t address)
{
    struct mapping mapping;
    if (!address || !program_find_code(sample->program, address, sample->time_ns, &mapping))
        return false;
    bool has_file = mapping.module->file;
    module_release(mapping.module);
    return !has_file && address <= INT64_MAX;
}

static void add_name(const struct dotnet *dotnet, struct runtime_stack *stack, const char *function, const char *file)
{
    runtime_stack_add_named(stack, dotnet->runtime.context->symbols,
                            &(struct code_line){.function = function, .file = file[0] ? file : NULL});
}

static bool add_method(struct dotnet *dotnet, const struct runtime_sample *sample, uint64_t address, bool is_leaf,
                       struct cached_name *name, struct runtime_stack *stack)
{
    bool is_named = find_name(dotnet, sample, address, is_leaf, name);
    if (!is_named)
        counter_add(dotnet->runtime.context->counters, dotnet_frames_unnamed, 1);
    add_name(dotnet, stack, is_named ? name->function : "[unknown .NET method]", is_named ? name->file : "");
    return is_named;
}

/* 0 if the step found no return address there. */
static uint64_t noted_caller(const struct runtime_walk *walk, uint64_t depth, uint64_t slot)
{
    for (size_t i = 0; i + 1 < walk->word_count; i += 2) {
        if (walk->words[i] == dotnet_slot_key(depth, slot))
            return walk->words[i + 1] - 1;
    }
    return 0;
}

/* Adds the callers that the step passed over at this depth. A stub may have pushed a register or two. */
static void add_hidden_callers(struct dotnet *dotnet, const struct runtime_sample *sample, uint64_t depth,
                               struct cached_name *name, struct runtime_stack *stack)
{
    int spare_slots = strcmp(name->function, STUB_NAME) == 0 ? 2 : 0;
    for (uint64_t slot = name->number; slot < DOTNET_NOTED_SLOTS; slot++) {
        uint64_t caller = noted_caller(sample->walk, depth, slot);
        if (!is_managed(sample, caller)) {
            if (spare_slots-- <= 0)
                return;
            continue;
        }
        spare_slots = 0;
        if (!add_method(dotnet, sample, caller, false, name, stack))
            return;
        slot += name->number;
    }
}

static void translate(struct runtime *runtime, const struct runtime_sample *sample, struct runtime_stack *stack)
{
    struct dotnet *dotnet = (struct dotnet *)runtime;
    if (!dotnet->told_of_awaits)
        program_add_gap(sample->program, &awaits);
    dotnet->told_of_awaits = true;
    dotnet->sample_reads = 0;
    for (size_t i = 0; i < sample->depth; i++) {
        struct frame frame = sample->frames[i];
        struct cached_name name;
        if (frame.source == dotnet->clr->source || !is_managed(sample, sample->addresses[i])) {
            runtime_stack_keep(stack, sample, i);
            if (frame.source == dotnet->clr->source && i + 1 < sample->depth &&
                sample->frames[i + 1].source != frame.source &&
                code_fragments_hold(&dotnet->clr->findings.monitor_entries, frame.address))
                add_name(dotnet, stack, "System.Threading.Monitor.Enter", "System.Private.CoreLib.dll");
        } else if (add_method(dotnet, sample, sample->addresses[i], !sample->walk_depths[i], &name, stack)) {
            add_hidden_callers(dotnet, sample, sample->walk_depths[i], &name, stack);
        }
    }
}

static void *shared_new(const struct runtime_context *context)
{
    return name_cache_new(context->max_cache_bytes);
}

static void shared_free(void *shared)
{
    name_cache_free(shared);
}

const struct runtime_ops dotnet_runtime = {
    .path = "[dotnet]",
    .launcher = "dotnet",
    .names_generated_code = true,
    .attaches_without_reading = true,
    .reach = REACH_GENERATED_CODE,
    .shared_new = shared_new,
    .shared_free = shared_free,
    .analyse = dotnet_analyse,
    .attach = attach,
    .step = step,
    .translate = translate,
};
