/* Points an engine at the processes that the options name. */
#pragma once

#include "engine/engine.h"
#include "select/selection.h"

bool targets_are_named(const struct options *options);

/* Catches what would only fail after the engine has been built. `launched_pid` is 0 without a command. */
int targets_check(const struct options *options, pid_t launched_pid, struct error *error);

int targets_follow(struct engine *engine, const struct options *options, pid_t launched_pid, struct error *error);

/* After the named ones are followed, and after each change of the selection. */
int targets_apply_selection(struct engine *engine, const struct options *options, struct selection *selection,
                            struct error *error);

/* What an engine follows now, for its successor. A descendant whose parent has ended could not be found again. */
int targets_remember(struct engine *engine, const struct options *options, pid_list *pids, struct error *error);
/* Leaves those that have ended meanwhile out of `pids`. Fails with ESRCH when none is left. */
int targets_follow_again(struct engine *engine, const struct options *options, pid_list *pids, struct error *error);
