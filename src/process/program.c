#include "process/program.h"

#include <stdio.h>

#include "model/shared_gap.h"
#include "process/resource.h"

struct program *program_new(uint32_t pid, uint64_t start_ns)
{
    struct process_access *access = process_access_new(pid);
    struct resource *resource = access ? resource_new(pid, access) : NULL;
    struct program *program = resource ? malloc(sizeof(*program)) : NULL;
    if (!program) {
        resource_release(resource);
        process_access_release(access);
        return NULL;
    }
    *program = (struct program){.references = 1,
                                .pid = pid,
                                .access = access,
                                .resource = resource,
                                .start_ns = start_ns,
                                .end_ns = PROGRAM_RUNNING,
                                .mutex = PTHREAD_MUTEX_INITIALIZER};
    return program;
}

struct program *program_hold(struct program *program)
{
    atomic_fetch_add_explicit(&program->references, 1, memory_order_relaxed);
    return program;
}

void program_release(struct program *program)
{
    if (!program || atomic_fetch_sub_explicit(&program->references, 1, memory_order_acq_rel) != 1)
        return;
    attachment_free(program->runtimes);
    for (size_t i = 0; i < program->gap_count; i++)
        shared_gap_release(program->gaps[i]);
    address_space_clear(&program->space);
    module_release(program->executable);
    process_identity_release(program->identity);
    pthread_mutex_destroy(&program->mutex);
    placement_release(program->placement);
    resource_release(program->resource);
    process_access_release(program->access);
    free(program->executable_path);
    free(program);
}

struct process_identity *program_identity(struct program *program)
{
    pthread_mutex_lock(&program->mutex);
    struct process_identity *identity = program->identity ? process_identity_hold(program->identity) : NULL;
    pthread_mutex_unlock(&program->mutex);
    return identity;
}

struct module *program_executable(struct program *program)
{
    pthread_mutex_lock(&program->mutex);
    struct module *module = program->executable ? module_hold(program->executable) : NULL;
    pthread_mutex_unlock(&program->mutex);
    return module;
}

uint64_t program_alloc_state(struct program *program)
{
    pthread_mutex_lock(&program->mutex);
    uint64_t address = program->alloc_state;
    pthread_mutex_unlock(&program->mutex);
    return address;
}

uint32_t program_add_first_thread(struct program *program, struct sample_set *set)
{
    struct sample_thread thread = {.process = program_identity(program), .tid = program->pid};
    const char *comm = process_identity_label(thread.process, "comm");
    snprintf(thread.name, sizeof(thread.name), "%s", comm ? comm : "");
    uint32_t index = sample_set_add_thread(set, &thread);
    process_identity_release(thread.process);
    return index;
}

static bool copy_mapping(const struct mapping *found, struct mapping *mapping)
{
    if (!found)
        return false;
    *mapping = *found;
    module_hold(found->module);
    return true;
}

bool program_find_code(struct program *program, uint64_t address, uint64_t time_ns, struct mapping *mapping)
{
    pthread_mutex_lock(&program->mutex);
    struct mapping *found = address_space_find(&program->space, address, time_ns);
    if (found) {
        found->used = true;
        program_note_code_run(program, found);
    }
    bool copied = copy_mapping(found, mapping);
    pthread_mutex_unlock(&program->mutex);
    return copied;
}

bool program_peek_code(struct program *program, uint64_t address, uint64_t time_ns, struct mapping *mapping)
{
    pthread_mutex_lock(&program->mutex);
    bool copied = copy_mapping(address_space_find(&program->space, address, time_ns), mapping);
    pthread_mutex_unlock(&program->mutex);
    return copied;
}

bool program_find_data(struct program *program, uint64_t address, struct mapping *mapping)
{
    pthread_mutex_lock(&program->mutex);
    bool copied = copy_mapping(address_space_find_data(&program->space, address), mapping);
    pthread_mutex_unlock(&program->mutex);
    return copied;
}
