#include "runtime/thread_naming.h"

#include <string.h>

#include "base/clock.h"
#include "process/proc_threads.h"
#include "runtime/runtime.h"

#define MAX_READING_NS (200 * NS_PER_MS)
#define MAX_THREADS_AT_ONCE 2048
/* The readings of all of a runtime's programs take 0.2% of a CPU, after a first 200 ms. */
#define PAUSE_FOR_EACH_NS 500
#define CREDIT_NS (100 * NS_PER_S)

struct thread_index {
    uint32_t own_tid;
    uint32_t index;
};

struct named_thread *thread_naming_find(struct thread_naming *naming, uint64_t own_tid)
{
    const struct thread_index *found = hash_table_find(&naming->indexes, &(uint32_t){(uint32_t)own_tid});
    return found ? &naming->threads.items[found->index] : NULL;
}

/* The first thread keeps the name of the process. */
static void list_unnamed(struct thread_naming *naming, struct process_identity *process, uint64_t now_ns)
{
    id_list tids = {0};
    struct proc_status status;
    bool is_nested = proc_read_status(process->pid, &status) && status.own_pid != process->pid;
    proc_list_threads(process->pid, &tids);
    for (size_t i = 0; i < tids.count; i++) {
        struct named_thread thread = {.tid = tids.items[i], .own_tid = tids.items[i]};
        if (thread.tid == process->pid || !thread_names_lack(process, thread.tid, now_ns) ||
            naming->threads.count == MAX_THREADS_AT_ONCE || !proc_read_comm(thread.tid, thread.kernel_name))
            continue;
        if (is_nested && proc_read_status(thread.tid, &status))
            thread.own_tid = status.own_pid;
        struct thread_index *index =
            array_push(&naming->threads, thread) ? hash_table_insert(&naming->indexes, &thread.own_tid, NULL) : NULL;
        if (index)
            index->index = (uint32_t)naming->threads.count - 1;
    }
    array_clear(&tids);
}

static void read_names(struct program *program, struct process_identity *process, struct runtime *const *runtimes,
                       size_t count, uint64_t now_ns)
{
    uint64_t start_ns = clock_thread_cpu_ns();
    struct thread_naming naming = {.memory = malloc(sizeof(*naming.memory)),
                                   .comm = process_identity_label(process, "comm") ?: "",
                                   .indexes = HASH_TABLE_OF(struct thread_index, own_tid)};
    list_unnamed(&naming, process, now_ns);
    for (size_t i = 0; naming.memory && naming.threads.count && i < count; i++) {
        memory_cache_start(naming.memory, program->access, clock_monotonic_ns() + MAX_READING_NS);
        runtimes[i]->context->ops->name_threads(runtimes[i], &naming);
    }
    uint64_t cost_ns = clock_thread_cpu_ns() - start_ns;
    for (size_t i = 0; i < count; i++) {
        struct runtime_context *context = runtimes[i]->context;
        context->naming_paid_ns = MAX(context->naming_paid_ns, now_ns) + cost_ns * PAUSE_FOR_EACH_NS;
    }
    thread_names_end_reading(process, naming.threads.items, naming.threads.count, cost_ns);
    hash_table_clear(&naming.indexes);
    array_clear(&naming.threads);
    free(naming.memory);
}

void thread_naming_note(struct program *program, const struct sample_thread *thread, uint64_t time_ns)
{
    if (!runtimes_any(program) || !thread->process || !thread->tid || thread->tid == thread->process->pid ||
        program->end_ns != PROGRAM_RUNNING || program->detail == DETAIL_NONE)
        return;
    struct runtime *runtimes[RUNTIME_ID_COUNT];
    uint64_t now_ns = clock_monotonic_ns();
    size_t count = 0;
    for (size_t i = 0, all = runtimes_of(program, runtimes); i < all; i++) {
        const struct runtime_context *context = runtimes[i]->context;
        if (context->ops->name_threads && context->naming_paid_ns < now_ns + CREDIT_NS)
            runtimes[count++] = runtimes[i];
    }
    if (count && thread_names_begin_reading(thread, time_ns, now_ns))
        read_names(program, thread->process, runtimes, count, now_ns);
}
