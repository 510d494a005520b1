#include "process/table/exits.h"

void exits_watch(struct process_table *table, struct program *program, uint64_t time_ns)
{
    if (!program->leader_exit_ns && !array_push(&table->exiting, program))
        return;
    if (!program->leader_exit_ns)
        program_hold(program);
    program->leader_exit_ns = time_ns;
}

void process_table_thread_exit(struct process_table *table, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
    struct program *program = table_running_program(table, pid);
    if (program && (pid == tid || program->leader_exit_ns))
        exits_watch(table, program, time_ns);
}

/* The kernel reports a thread's exit before it is over, and does not say which thread was the last. */
bool exits_check(struct process_table *table, uint64_t now_ns, uint64_t within_ns)
{
    bool ending = false;
    for (size_t i = table->exiting.count; i--;) {
        struct program *program = table->exiting.items[i];
        bool due = now_ns - MIN(now_ns, program->leader_exit_ns) < within_ns;
        if (program->end_ns == PROGRAM_RUNNING && due && proc_has_ended(program->pid))
            table_end_program(table, program, program->leader_exit_ns, true);
        if (program->end_ns == PROGRAM_RUNNING) {
            ending |= due;
            continue;
        }
        table->exiting.items[i] = table->exiting.items[--table->exiting.count];
        program_release(program);
    }
    return ending;
}
