#include "engine/perf/escapes.h"

#include "engine/perf/access.h"
#include "process/proc_files.h"

struct escapes escapes_make(struct log *log)
{
    return (struct escapes){log, HASH_SET_OF(uint32_t)};
}

void escapes_clear(struct escapes *escapes)
{
    hash_table_clear(&escapes->settled);
}

static bool exited_after_exec(const struct program *program)
{
    return program->start_ns && !program->forked && program->leader_exit_ns;
}

bool escapes_has_escaped(struct escapes *escapes, const struct program *program)
{
    return program->end_ns == PROGRAM_RUNNING && exited_after_exec(program) &&
           !hash_table_find(&escapes->settled, &program->pid) && perf_access_thread_lives(program->pid, program->pid);
}

bool escapes_had_escaped(const struct program *program)
{
    return exited_after_exec(program) && !program->executable_path;
}

void escapes_settle(struct escapes *escapes, uint32_t pid)
{
    hash_table_insert(&escapes->settled, &pid, NULL);
}

void escapes_give_up(struct escapes *escapes, uint32_t pid, const char *comm)
{
    /* One that never became a program is not forgotten otherwise. */
    for (size_t i = escapes->settled.count; i--;) {
        uint32_t *settled = hash_table_at(&escapes->settled, i);
        if (*settled != pid && proc_has_ended(*settled))
            hash_table_remove(&escapes->settled, settled);
    }
    bool is_news = false;
    hash_table_insert(&escapes->settled, &pid, &is_news);
    char name[TASK_NAME_BYTES];
    if (is_news)
        log_warning(escapes->log,
                    "%s (%u) is left out, with what it starts: it is setuid or setcap, another user's, or not "
                    "dumpable. To profile it, run Quartet with sudo",
                    comm                        ? comm
                    : proc_read_comm(pid, name) ? name
                                                : "a process",
                    pid);
}

void escapes_forget(struct escapes *escapes, uint32_t pid)
{
    void *entry = hash_table_find(&escapes->settled, &pid);
    if (entry)
        hash_table_remove(&escapes->settled, entry);
}
