#include "runtime/runtime_walks.h"

#include <string.h>

void runtime_walks_open(struct runtime_walks *walks, struct program *program, uint32_t tid)
{
    walks->count = runtimes_of(program, walks->runtimes);
    for (size_t i = 0; i < walks->count; i++) {
        memset(&walks->walks[i], 0, offsetof(struct runtime_walk, words));
        walks->walks[i].settings = walks->runtimes[i]->settings;
        walks->walks[i].access = program->access;
        walks->walks[i].tid = tid;
    }
}

void runtime_walks_rest(struct runtime_walks *walks)
{
    runtime_stack_clear(&walks->stack);
    walks->count = 0;
    walks->is_cut = false;
}

void runtime_walks_set_thread_pointer(struct runtime_walks *walks, uint64_t thread_pointer)
{
    for (size_t i = 0; i < walks->count; i++)
        walks->walks[i].thread_pointer = thread_pointer;
}

void runtime_walks_add_words(struct runtime_walks *walks, uint32_t id, const uint64_t *words, size_t count, bool is_cut)
{
    for (size_t i = 0; i < walks->count; i++) {
        struct runtime_walk *walk = &walks->walks[i];
        if (walks->runtimes[i]->context->id != id)
            continue;
        size_t taken = MIN(count, RUNTIME_MAX_WORDS - walk->word_count);
        memcpy(walk->words + walk->word_count, words, taken * sizeof(*words));
        walk->word_count += (uint32_t)taken;
        walks->is_cut |= is_cut || taken < count;
    }
}

static bool is_locked_for_walk(const struct runtime *runtime)
{
    return (runtime->context->ops->begin && !runtime->context->ops->read_context) || runtime->context->ops->step;
}

void runtime_walks_begin(struct runtime_walks *walks, const struct unwind_cursor *cursor, struct unwind_memory *memory)
{
    for (size_t i = 0; i < walks->count; i++) {
        struct runtime *runtime = walks->runtimes[i];
        if (is_locked_for_walk(runtime))
            pthread_mutex_lock(&runtime->mutex);
        if (memory->live && runtime->context->ops->begin && !runtime->sits_out_walks)
            runtime->context->ops->begin(runtime, &walks->walks[i], cursor);
    }
}

void runtime_walks_end(struct runtime_walks *walks)
{
    for (size_t i = walks->count; i--;) {
        if (is_locked_for_walk(walks->runtimes[i]))
            pthread_mutex_unlock(&walks->runtimes[i]->mutex);
    }
}

int runtime_walks_step(struct runtime_walks *walks, size_t depth, struct unwind_cursor *cursor,
                       struct unwind_memory *memory)
{
    int status = RUNTIME_STEP_NATIVE;
    for (size_t i = 0; i < walks->count && status == RUNTIME_STEP_NATIVE; i++) {
        struct runtime *runtime = walks->runtimes[i];
        walks->walks[i].depth = (uint32_t)depth;
        const struct runtime_ops *ops = runtime->context->ops;
        if (ops->reach == REACH_OWN_CODE ? ops->step != NULL
                                         : ops->reach == REACH_GENERATED_CODE && walks->is_in_generated_code)
            status = ops->step(runtime, &walks->walks[i], cursor, memory);
    }
    return status;
}

int runtime_walks_step_without_rule(struct runtime_walks *walks, uint64_t time_ns, struct unwind_cursor *cursor,
                                    struct unwind_memory *memory)
{
    for (size_t i = 0; i < walks->count; i++) {
        struct runtime *runtime = walks->runtimes[i];
        walks->walks[i].time_ns = time_ns;
        if (runtime->context->ops->reach == REACH_NO_RULE)
            return runtime->context->ops->step(runtime, &walks->walks[i], cursor, memory);
    }
    return RUNTIME_STEP_NATIVE;
}

/* Makes the stack so far the next runtime's sample. The names that it holds stay held. */
static void pass_on(struct runtime_walks *walks, const struct runtime_sample *walked, struct runtime_sample *sample)
{
    struct runtime_stack *stack = &walks->stack;
    for (size_t i = 0; i < stack->depth; i++) {
        walks->frames[i] = stack->frames[i];
        walks->walk_depths[i] = stack->walk_depths[i];
        walks->addresses[i] =
            stack->walk_depths[i] == RUNTIME_NOT_WALKED ? 0 : walked->addresses[stack->walk_depths[i]];
    }
    sample->frames = walks->frames;
    sample->addresses = walks->addresses;
    sample->depth = stack->depth;
    sample->complete &= !stack->truncated;
    walks->is_cut |= stack->truncated;
    stack->depth = 0;
    stack->truncated = false;
}

const struct runtime_stack *runtime_walks_translate(struct runtime_walks *walks, const struct runtime_sample *walked)
{
    struct runtime_sample sample = *walked;
    sample.walk_depths = walks->walk_depths;
    for (size_t i = 0; walks->count && i < walked->depth; i++)
        walks->walk_depths[i] = (uint16_t)i;
    bool is_translated = false;
    for (size_t i = 0; i < walks->count; i++) {
        struct runtime *runtime = walks->runtimes[i];
        if (!runtime->context->ops->translate || (!walked->depth && !walks->walks[i].word_count))
            continue;
        if (is_translated)
            pass_on(walks, walked, &sample);
        sample.walk = &walks->walks[i];
        pthread_mutex_lock(&runtime->mutex);
        runtime->context->ops->translate(runtime, &sample, &walks->stack);
        pthread_mutex_unlock(&runtime->mutex);
        is_translated = true;
    }
    walks->stack.truncated |= walks->is_cut;
    return is_translated ? &walks->stack : NULL;
}
