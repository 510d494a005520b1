/* Tells whether a sampled futex wait timed out, from the time that it asked for. A thread that nobody wakes has no work
 * (batch/idle_waits.h). The call has not returned yet, so there is no result to read. */
#pragma once

#include "engine/bpf/programs/describe_wait.h"

/* For the current thread, just after it resumed. */
static __always_inline bool has_timed_out(struct task_struct *task, const struct wait *wait)
{
    struct wait_call call = current_call(task);
    struct futex_timeout timeout = {0};
    if (call.number != __NR_futex || call.is_32_bit ||
        bpf_probe_read_user(&timeout, sizeof(timeout), (void *)call.arguments[3]) != 0)
        return false;
    /* A length counts from a start that was not seen. If others wake this thread, its next wait will show it. */
    if (futex_call_of(&call).command == FUTEX_COMMAND_WAIT && wait->start_ns <= current_plan()->tracking_since_ns)
        return true;
    return futex_timed_out(futex_deadline_ns(&call, timeout, wait->start_ns, shared.wall_offset_ns), wait->woken_ns);
}

/* A function of its own, since the stack frames of a walk leave no room for its variables. */
__noinline int inspect_own_timeout(struct scratch *scratch)
{
    if (scratch && scratch->sample.wait.has_timeout && has_timed_out(bpf_get_current_task_btf(), &scratch->sample.wait))
        scratch->sample.wait.awaits = AWAITS_TIMEOUT;
    return 0;
}
