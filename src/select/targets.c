#include "select/targets.h"

#include <signal.h>

bool targets_are_named(const struct options *options)
{
    return options->all || options->pids.count || selection_is_given(options);
}

static bool exists(pid_t pid)
{
    return kill(pid, 0) == 0 || errno != ESRCH;
}

int targets_check(const struct options *options, pid_t launched_pid, struct error *error)
{
    if (!launched_pid && !targets_are_named(options))
        return error_set(error, "no target is named");
    for (size_t i = 0; i < options->pids.count; i++)
        if (!exists(options->pids.items[i]))
            return error_set_errno(error, ESRCH, "cannot attach to PID %d", options->pids.items[i]);
    return 0;
}

int targets_follow(struct engine *engine, const struct options *options, pid_t launched_pid, struct error *error)
{
    if (options->all)
        return engine_follow_all(engine, error);
    /* The command comes first, since it cannot end before it is released, and so keeps the engine from being idle. */
    if (launched_pid && engine_follow(engine, &launched_pid, 1, error))
        return -1;
    return options->pids.count ? engine_follow(engine, options->pids.items, options->pids.count, error) : 0;
}

int targets_apply_selection(struct engine *engine, const struct options *options, struct selection *selection,
                            struct error *error)
{
    if (!options->all && selection_needs_all(selection) && engine_follow_all(engine, error) < 0)
        return -1;
    engine_review(engine);
    return 0;
}

int targets_remember(struct engine *engine, const struct options *options, pid_list *pids, struct error *error)
{
    *pids = (pid_list){0};
    ssize_t count = options->all ? 0 : engine_list_processes(engine, &pids->items);
    if (count < 0)
        return error_no_memory(error);
    pids->count = pids->capacity = (size_t)count;
    return 0;
}

static void drop_ended(pid_list *pids)
{
    size_t count_before = pids->count;
    pids->count = 0;
    for (size_t i = 0; i < count_before; i++)
        if (exists(pids->items[i]))
            pids->items[pids->count++] = pids->items[i];
}

int targets_follow_again(struct engine *engine, const struct options *options, pid_list *pids, struct error *error)
{
    if (options->all)
        return engine_follow_all(engine, error);
    drop_ended(pids);
    if (pids->count && engine_follow(engine, pids->items, pids->count, error) == 0)
        return 0;

    /* One that is ending spoils the whole call, so now each gets its own. */
    struct error cause = {0};
    bool follows_any = false;
    for (size_t i = 0; i < pids->count; i++) {
        if (engine_follow(engine, &pids->items[i], 1, &cause) == 0)
            follows_any = true;
        else if (cause.code != ESRCH && exists(pids->items[i]))
            return error_set(error, "%s", cause.text);
    }
    return follows_any ? 0 : error_set_errno(error, ESRCH, "cannot follow the targets again");
}
