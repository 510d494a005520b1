#include "model/work_clues.h"

#include <string.h>

#include "base/macros.h"
#include "base/text.h"

bool work_clues_add(struct work_clues *clues, const struct frame_traits *traits)
{
    /* Further out, a worker's loop is just the caller of whatever the work waits for. */
    if (!clues->own_functions && !clues->runs_job && traits->work_clue != WORK_CLUE_JOB)
        clues->named = MAX(clues->named, traits->work_clue);
    bool is_user_code = traits->origin == ORIGIN_NATIVE || traits->origin == ORIGIN_RUNTIME;
    clues->is_in_job |= traits->work_clue == WORK_CLUE_JOB && (clues->own_functions || !clues->is_interpreted);
    clues->runs_job |= traits->work_clue == WORK_CLUE_JOB;
    clues->is_interpreted |= traits->origin == ORIGIN_RUNTIME;
    clues->has_interpreter |= traits->interpreter && !traits->plumbing && !traits->has_own_threads;
    clues->is_cut |= traits->origin == ORIGIN_MARKER;
    clues->ends_in_user_code = is_user_code;
    clues->own_functions += is_user_code && !traits->plumbing && !traits->interpreter;
    return !work_clues_is_deep(clues) || !clues->is_in_job;
}

static bool hides_own_code(const struct work_clues *clues)
{
    return clues->runs_job || clues->is_cut || !clues->ends_in_user_code ||
           (clues->has_interpreter && !clues->is_interpreted);
}

enum work_clue work_clues_result(const struct work_clues *clues)
{
    return clues->own_functions || hides_own_code(clues) ? clues->named : MAX(clues->named, WORK_CLUE_LOOP);
}

unsigned work_clues_depth(const struct work_clues *clues)
{
    return hides_own_code(clues) || work_clues_is_deep(clues) ? WORK_CLUES_MOST_DEPTH + 1 : clues->own_functions;
}

bool work_clues_is_deep(const struct work_clues *clues)
{
    return clues->own_functions > WORK_CLUES_MOST_DEPTH;
}

bool work_is_profilers(const char *thread_name)
{
    return strcmp(thread_name, "quartet") == 0 || text_starts_with(thread_name, "quartet-");
}

bool work_thread_rests(struct thread_time_ns time)
{
    double all = time.running + time.runnable + time.blocked;
    return time.parked > 0 && time.parked >= 0.99 * time.blocked && time.running <= 0.01 * all &&
           time.runnable <= 0.05 * all;
}
