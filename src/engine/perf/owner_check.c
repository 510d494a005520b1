#include "engine/perf/owner_check.h"

#include "model/lock_owner.h"
#include "process/proc_threads.h"

static uint32_t own_id_of(uint32_t tid)
{
    struct proc_status status;
    return proc_read_status(tid, &status) ? status.own_pid : 0;
}

static bool has_thread(uint32_t pid, uint32_t own_tid)
{
    struct thread_status status;
    if (proc_read_thread_status(pid, own_tid, &status) && own_id_of(own_tid) == own_tid)
        return true;
    /* In another PID namespace. Threads are listed by age, so their ids ascend there too, until they wrap around. */
    id_list tids = {0};
    proc_list_threads(pid, &tids);
    uint32_t found = 0;
    for (size_t low = 0, high = tids.count; low < high && found != own_tid;) {
        size_t middle = low + (high - low) / 2;
        found = own_id_of(tids.items[middle]);
        if (found < own_tid)
            low = middle + 1;
        else
            high = middle;
    }
    array_clear(&tids);
    return found == own_tid;
}

bool owner_check_finds_thread(struct owner_check *check, const struct program *program, const struct wait *wait)
{
    struct lock_words words;
    if (!program || wait->lock_shape == LOCK_SHAPE_OTHER ||
        !process_access_read(program->access, LOCK_WORDS_ADDRESS(wait->lock_address), &words, sizeof(words)))
        return false;
    uint32_t pid = program->pid;
    uint32_t owner = lock_owner(wait->lock_shape, wait->lock_address, &words);
    uint64_t key = (uint64_t)pid << 32 | owner;
    uint64_t *found = &check->found[(pid + owner) % ARRAY_LENGTH(check->found)];
    if (!owner || (*found != key && !has_thread(pid, owner)))
        return false;
    *found = key;
    return true;
}
