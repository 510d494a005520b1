/* Tells the host which processes have changed their cgroup, since perf does not. */
#pragma once

#include "engine/bpf/programs/state.h"

SEC("tp_btf/cgroup_attach_task")
int on_cgroup_move(uint64_t *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[2];
    uint32_t pid = bpf_task_storage_get(&threads, task, NULL, 0) ? visible_id(task->group_leader->thread_pid) : 0;
    if (!pid)
        return 0;
    /* The host can see the count before the entry, so the entry says which move it is. */
    uint64_t move = __sync_fetch_and_add(&shared.move_count, 1);
    shared.moves[move % MAX_MOVES] = (move + 1) << 32 | pid;
    return 0;
}
