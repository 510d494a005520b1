#include "collect/like_threads.h"

#include <string.h>
#include <xxhash.h>

#include "model/thread_names.h"
#include "runtime/runtime.h"

static uint64_t add_number(uint64_t digest, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof(number), digest);
}

static uint64_t add_text(uint64_t digest, const char *text)
{
    return XXH3_64bits_withSeed(text ? text : "", text ? strlen(text) : 0, digest);
}

/* A pool numbers its threads. Unnamed ones have the name of the first, which does other work. */
static uint64_t role_of(const struct sample_thread *thread)
{
    char buffer[THREAD_NAME_BYTES], name[THREAD_NAME_BYTES] = "", *end = name;
    for (const char *at = sample_thread_name(thread, buffer); *at; at++) {
        if (*at < '0' || *at > '9')
            *end++ = *at;
    }
    return add_text(thread->process && thread->tid == thread->process->pid, name);
}

/* One interpreter runs many programs, so only the forks of one process are known to run the same. */
static uint64_t add_program(uint64_t digest, struct program *program)
{
    if (runtimes_any(program))
        return add_number(digest, program->forked ? program->parent_pid : program->pid);
    struct module *executable = program_executable(program);
    digest = add_number(digest, executable ? (uintptr_t)executable : program->pid);
    module_release(executable);
    return digest;
}

void like_threads_describe(const struct sample_origin *origin, uint64_t digests[LIKENESS_COUNT])
{
    const struct process_identity *process = origin->thread.process;
    uint64_t role = role_of(&origin->thread);
    digests[LIKE_IN_ONE_PROCESS] = digests[LIKE_IN_LIKE_PROCESSES] = add_number(role, process ? process->pid : 0);
    /* No stack crosses from one container or unit to another, nor between the roles of a server's processes. */
    if (!process || !origin->program)
        return;
    uint64_t place = add_text(role, process->placement ? process->placement->group : NULL);
    digests[LIKE_IN_LIKE_PROCESSES] = add_program(add_text(place, process->title), origin->program);
}
