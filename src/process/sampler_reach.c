#include "process/sampler_reach.h"

bool sampler_is_active(struct program *program)
{
    uint64_t address = program_alloc_state(program);
    struct alloc_marker_state state;
    return program->sampler_status == ALLOC_MARKER_ACTIVE ||
           (address && process_access_read(program->access, address, &state, sizeof(state)) &&
            state.status == ALLOC_MARKER_ACTIVE);
}

bool sampler_is_injected(struct program *program)
{
    pthread_mutex_lock(&program->mutex);
    struct alloc_marker_reach reach = program->last_reach;
    bool is_known = program->knows_reach;
    pthread_mutex_unlock(&program->mutex);
    return (is_known || sampler_reach_read(program, &reach)) && reach.is_injected;
}

bool sampler_reach_read(struct program *program, struct alloc_marker_reach *reach)
{
    pthread_mutex_lock(&program->mutex);
    uint64_t address = program->alloc_reach;
    pthread_mutex_unlock(&program->mutex);
    bool is_read = address && process_access_read(program->access, address, reach, sizeof(*reach));
    pthread_mutex_lock(&program->mutex);
    if (is_read)
        program->last_reach = *reach;
    *reach = program->last_reach;
    program->knows_reach |= is_read;
    is_read = program->knows_reach;
    pthread_mutex_unlock(&program->mutex);
    return is_read;
}
