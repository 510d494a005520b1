/* PHP. Each native frame of the interpreter's loop, with any compiled code that runs in it, gives way to the PHP frames
 * that it is running. */
#include "runtime/php/functions.h"
#include "runtime/php/interpreter.h"
#include "runtime/php/jit_frame.h"
#include "runtime/php/regex_frame.h"

struct php {
    struct runtime runtime;
    struct module *module; /* held, since it owns the interpreter */
    const struct php_interpreter *interpreter;
};

static void destroy(struct attachment *attachment)
{
    struct php *php = (struct php *)attachment;
    module_release(php->module);
    free(php);
}

static enum runtime_verdict attach(struct runtime_context *context, const struct runtime_candidate *candidate,
                                   struct runtime **runtime)
{
    struct php *php = calloc(1, sizeof(*php));
    if (!php)
        return RUNTIME_NOT_READY;
    php->runtime.attachment.destroy = destroy;
    php->module = module_hold(candidate->mapping->module);
    php->interpreter = (const struct php_interpreter *)candidate->module;
    struct php_settings *settings = (struct php_settings *)&php->runtime.settings;
    *settings = php_interpreter_settings(php->interpreter, candidate->mapping->bias);
    settings->serial = name_cache_new_realm(context->shared);
    *runtime = &php->runtime;
    return RUNTIME_ATTACHED;
}

static void begin(struct runtime *runtime UNUSED, struct runtime_walk *walk, const struct unwind_cursor *cursor)
{
    if (!php_start_chain(walk, php_settings_of(walk)->serial, cursor->registers))
        return;
    for (size_t i = 0; i < PHP_MAX_FRAMES && php_frame_step(walk);)
        i++;
    php_finish_chain(walk);
}

static int step(struct runtime *runtime UNUSED, struct runtime_walk *walk, struct unwind_cursor *cursor,
                struct unwind_memory *memory)
{
    const struct php_settings *settings = php_settings_of(walk);
    if (php_step_into_loop(settings, cursor, memory, 0))
        return UNWIND_CONTINUE;
    if (regex_frame_step(walk, cursor, memory)) {
        php_chain_of(walk)->regex_depth = walk->depth + 1;
        return UNWIND_CONTINUE;
    }
    for (uint64_t extra_bytes = 8; extra_bytes <= PHP_JIT_MAX_EXTRA_BYTES; extra_bytes += 8) {
        if (php_step_into_loop(settings, cursor, memory, extra_bytes))
            return UNWIND_CONTINUE;
    }
    return RUNTIME_STEP_NATIVE;
}

struct splice {
    struct runtime_context *context;
    struct runtime_walk *walk;
    struct runtime_stack *stack;
    const struct php_frame *next, *end;
    bool is_cut;
};

static void add_line(struct splice *splice, struct code_line line)
{
    runtime_stack_add_named(splice->stack, splice->context->symbols, &line);
}

static void add_frame(struct splice *splice, const struct php_frame *frame)
{
    struct cached_name place;
    if (!php_functions_find(splice->context->shared, splice->walk, frame, &place)) {
        counter_add(splice->context->counters, php_frames_unnamed, 1);
        add_line(splice, (struct code_line){.function = "[unknown PHP function]"});
        return;
    }
    bool is_root = frame + 1 == splice->end && !splice->is_cut;
    const char *name = place.function[0] ? place.function : is_root ? "{main}" : place.file;
    add_line(splice, (struct code_line){name, NULL, place.file[0] ? place.file : NULL, frame->second & PHP_LINE_MASK,
                                        place.first_line});
}

/* Adds the frames of so many calls of the loop. */
static void add_calls(struct splice *splice, size_t calls)
{
    for (; calls && splice->next < splice->end; splice->next++) {
        if (!(splice->next->first & PHP_FRAME_FIBER_ROOT))
            add_frame(splice, splice->next);
        calls -= splice->next->first & PHP_FRAME_ENTRY;
    }
}

/* Those that are on the sample's native stack. */
static size_t count_calls(const struct splice *splice)
{
    size_t calls = 0;
    for (const struct php_frame *frame = splice->next; frame < splice->end && !(frame->first & PHP_FRAME_FIBER_ROOT);
         frame++)
        calls += frame->first & PHP_FRAME_ENTRY;
    return calls;
}

static bool is_loop(const struct php *php, struct frame frame)
{
    return frame.source == php->interpreter->source &&
           code_fragments_hold(&php->interpreter->findings.loop, frame.address);
}

/* Leaves the splice empty if the words are not whole. */
static void open_words(struct splice *splice)
{
    struct runtime_walk *walk = splice->walk;
    const struct php_head *head = php_head_of(walk);
    if (walk->word_count < 2)
        return;
    size_t frame_count = MIN(head->frame_count, walk->word_count / 2 - 1), notes = 2 + 2 * frame_count;
    splice->next = (const struct php_frame *)(head + 1);
    splice->end = splice->next + frame_count;
    splice->is_cut = head->is_cut || frame_count < head->frame_count;
    php_functions_take_notes(splice->context->shared, head->realm, walk->words + notes, walk->word_count - notes);
}

static void translate(struct runtime *runtime, const struct runtime_sample *sample, struct runtime_stack *stack)
{
    const struct php *php = (struct php *)runtime;
    struct splice splice = {.context = runtime->context, .walk = sample->walk, .stack = stack};
    open_words(&splice);
    size_t loops = 0;
    for (size_t i = 0; i < sample->depth; i++)
        loops += is_loop(php, sample->frames[i]);
    /* The process has one chain, and its other threads are those of libraries. */
    if (!loops && sample->walk->tid != sample->program->pid)
        splice = (struct splice){.context = runtime->context, .stack = stack};
    stack->truncated = splice.is_cut;

    /* A frame is linked before its loop is called, and unlinked before that returns. So where the roots of both are
     * known, they are paired from there. */
    size_t calls = sample->complete && !splice.is_cut ? count_calls(&splice) : loops;
    if (!loops)
        add_calls(&splice, calls);
    uint64_t stepped_into = php_settings_of(sample->walk)->loop, regex_depth = php_chain_of(sample->walk)->regex_depth;
    /* Native callers beyond a cut would pass for those of the last frame that was kept. */
    for (size_t i = 0; i < sample->depth && !(splice.is_cut && splice.next == splice.end); i++) {
        bool loop = is_loop(php, sample->frames[i]);
        loops -= loop;
        if (loop && calls > loops && splice.next < splice.end) {
            add_calls(&splice, calls - loops);
            calls = loops;
        } else if (sample->walk_depths[i] + 1U == regex_depth) {
            add_line(&splice, (struct code_line){.function = "[compiled pattern]"});
        } else if (i + 1 == sample->depth || sample->addresses[i + 1] != stepped_into) {
            runtime_stack_keep(stack, sample, i);
        }
    }
    /* A fiber's native stack begins in a few instructions without unwind data. */
    stack->is_whole |= !loops && splice.next < splice.end && splice.next->first & PHP_FRAME_FIBER_ROOT &&
                       sample->depth && sample->frames[sample->depth - 1].source == php->interpreter->source;
    /* What resumed a fiber, and the callers beyond where the native walk gave up. */
    add_calls(&splice, SIZE_MAX);
}

static void *shared_new(const struct runtime_context *context)
{
    return name_cache_new(context->max_cache_bytes);
}

static void shared_free(void *shared)
{
    name_cache_free(shared);
}

const struct runtime_ops php_runtime = {
    .path = "[php]",
    .launcher = "php",
    .names_generated_code = true,
    .attaches_without_reading = true,
    .reach = REACH_GENERATED_CODE,
    .shared_new = shared_new,
    .shared_free = shared_free,
    .analyse = php_interpreter_analyse,
    .attach = attach,
    .begin = begin,
    .step = step,
    .translate = translate,
};
