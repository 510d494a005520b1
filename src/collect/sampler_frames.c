#include "collect/sampler_frames.h"

#include <string.h>

struct stack sampler_frames_trim(struct stack stack)
{
    while (stack.depth > 1 && stack.frames[0].source && stack.frames[1].source == stack.frames[0].source) {
        stack.frames++;
        stack.depth--;
    }
    return stack;
}

/* The sampler calls the vDSO for the time. */
static bool is_kernels(const struct code_source *source)
{
    return source && (source->kind == CODE_KERNEL || strcmp(source->path, "[vdso]") == 0);
}

/* How many frames from the leaf on are those of the sampler and its probe. */
static size_t running_depth(const struct sample *sample)
{
    struct program *program = sample->origin.program;
    uint64_t state = program ? program_alloc_state(program) : 0;
    struct mapping sampler;
    if (!state || !program_find_data(program, state, &sampler))
        return 0;
    size_t leaf = 0;
    while (leaf < sample->stack.depth && is_kernels(sample->stack.frames[leaf].source))
        leaf++;
    size_t end = leaf;
    while (end < sample->stack.depth && sample->stack.frames[end].source == sampler.module->source)
        end++;
    module_release(sampler.module);
    return end > leaf ? end : 0;
}

struct stack sampler_frames_mark(const struct sample *sample, frame_list *room)
{
    static const struct frame marker = {NULL, MARKER_ALLOC_SAMPLER};
    size_t own = running_depth(sample), callers = sample->stack.depth - own;
    if (!own)
        return sample->stack;
    if (!array_reserve(room, callers + 1))
        return (struct stack){&marker, 1};
    room->items[0] = marker;
    memcpy(room->items + 1, sample->stack.frames + own, callers * sizeof(marker));
    return (struct stack){room->items, callers + 1};
}
