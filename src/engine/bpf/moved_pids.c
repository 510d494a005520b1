#include "engine/bpf/moved_pids.h"

bool moved_pids_take(const struct shared_state *shared, uint64_t *taken, pid_list *pids)
{
    uint64_t count = __atomic_load_n(&shared->move_count, __ATOMIC_ACQUIRE);
    for (; *taken < count; ++*taken) {
        uint64_t move = __atomic_load_n(&shared->moves[*taken % MAX_MOVES], __ATOMIC_RELAXED);
        int32_t ahead = (int32_t)((uint32_t)(move >> 32) - (uint32_t)(*taken + 1));
        /* It is just being written, and is there for the next call. */
        if (ahead < 0 && count - *taken <= MAX_MOVES)
            return true;
        if (ahead || !array_push(pids, (uint32_t)move)) {
            *taken = count;
            return false;
        }
    }
    return true;
}
