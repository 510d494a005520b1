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

bool sampler_frames_were_running(const struct sample *sample)
{
    struct program *program = sample->origin.program;
    uint64_t state = program ? program_alloc_state(program) : 0;
    struct mapping sampler;
    if (!state || !program_find_data(program, state, &sampler))
        return false;
    size_t leaf = 0;
    while (leaf < sample->stack.depth && is_kernels(sample->stack.frames[leaf].source))
        leaf++;
    bool was_running = leaf < sample->stack.depth && sample->stack.frames[leaf].source == sampler.module->source;
    module_release(sampler.module);
    return was_running;
}
