#include "engine/perf/escapes.h"

#include "engine/perf/access.h"
#include "process/proc_files.h"

/* Longer than from one review to the next, so that no window falls between two. */
#define REPEAT_NS (1500 * NS_PER_MS)

static const struct coverage_gap left_out = {
    PROFILES_ALL, COVERAGE_NONE,
    "it is setuid or setcap, another user's, or not dumpable, so it and what it starts are left out",
    "run Quartet with sudo"};

struct escapes escapes_make(const struct engine_config *config)
{
    return (struct escapes){.config = config, .settled = HASH_SET_OF(uint32_t)};
}

void escapes_clear(struct escapes *escapes)
{
    hash_table_clear(&escapes->settled);
    for (size_t i = 0; i < escapes->lost.count; i++)
        process_identity_release(escapes->lost.items[i]);
    array_clear(&escapes->lost);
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
    if (hash_table_insert(&escapes->settled, &pid, &is_news) && !is_news)
        return;
    char name[TASK_NAME_BYTES];
    if (!comm)
        comm = proc_read_comm(pid, name) ? name : "a process";
    log_warning(escapes->config->log,
                "%s (%u) is left out, with what it starts: it is setuid or setcap, another user's, or not "
                "dumpable. To profile it, run Quartet with sudo",
                comm, pid);
    struct process_identity *identity = process_identity_new(pid, &(struct label){"comm", comm}, 1);
    standing_gaps_add_once(escapes->config->gaps, identity, &left_out);
    if (!identity || escapes->lost.count == COVERAGE_MAX_ENTRIES || !array_push(&escapes->lost, identity))
        process_identity_release(identity);
}

void escapes_review(struct escapes *escapes)
{
    uint64_t now_ns = escapes->config->clock->now_ns(escapes->config->clock);
    for (size_t i = escapes->lost.count; i--;) {
        struct process_identity *identity = escapes->lost.items[i];
        if (proc_has_ended(identity->pid)) {
            process_identity_release(identity);
            escapes->lost.items[i] = escapes->lost.items[--escapes->lost.count];
        } else {
            standing_gaps_add_between(escapes->config->gaps, identity, &left_out, now_ns, now_ns + REPEAT_NS);
        }
    }
}

void escapes_forget(struct escapes *escapes, uint32_t pid)
{
    void *entry = hash_table_find(&escapes->settled, &pid);
    if (entry)
        hash_table_remove(&escapes->settled, entry);
}
