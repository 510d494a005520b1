/* What can be asked of a running profiler. */
#include <inttypes.h>

#include "profiler/profiler_state.h"
#include "select/targets.h"

/* A command that makes one more window waits this long for room. That slows quick toggles to a pace at which the queue
 * lasts for minutes, and is all that a pause from another client can be held up by it. */
#define BACK_PRESSURE_NS (100 * NS_PER_MS)

/* Takes command_mutex, unless it fails. */
static int begin_command(struct profiler *profiler, struct error *error)
{
    pthread_mutex_lock(&profiler->command_mutex);
    if (profiler_status(profiler).state == PROFILER_RUNNING)
        return 0;
    pthread_mutex_unlock(&profiler->command_mutex);
    return error_set(error, "profiling has ended");
}

static int end_command(struct profiler *profiler, int status)
{
    pthread_mutex_unlock(&profiler->command_mutex);
    return status;
}

static void wait_for_room(struct profiler *profiler)
{
    struct clock *clock = profiler->config.clock;
    batch_worker_wait_for_room(profiler->batch_worker, clock->now_ns(clock) + BACK_PRESSURE_NS, -1);
}

int profiler_check_frequency(uint64_t frequency_hz, struct error *error)
{
    uint32_t most_hz = engine_max_frequency_hz();
    if (frequency_hz <= most_hz)
        return 0;
    return error_set(error,
                     "%" PRIu64 " Hz is more than the %u Hz that Quartet and kernel.perf_event_max_sample_rate allow",
                     frequency_hz, most_hz);
}

static int change_settings(struct profiler *profiler, struct settings_change change, struct error *error)
{
    struct profiler_status status = profiler_status(profiler);
    if (change.frequency_hz && profiler_check_frequency(change.frequency_hz, error))
        return -1;
    /* A pause, also of one profile, is never held up: what it is to keep out has already begun. */
    if (!change.disable && status.settings.enabled | change.enable)
        wait_for_room(profiler);
    if (change.enable & (status.failed | ~status.profiles) && profiler_rebuild(profiler, change.enable, error))
        return -1;
    return scheduler_change(profiler->scheduler, change, error);
}

int profiler_change(struct profiler *profiler, struct settings_change change, struct error *error)
{
    if (begin_command(profiler, error))
        return -1;
    int status = change_settings(profiler, change, error);
    unsigned failed = change.enable & profiler_status(profiler).failed;
    if (status == 0 && failed)
        status = error_set(error, "the %s profile cannot start; the log says why",
                           profile_formats[__builtin_ctz(failed)].name);
    return end_command(profiler, status);
}

int profiler_enable_all(struct profiler *profiler, struct error *error)
{
    if (begin_command(profiler, error))
        return -1;
    struct settings_change change = {.enable = profiler_status(profiler).profiles};
    wait_for_room(profiler);
    return end_command(profiler, scheduler_change(profiler->scheduler, change, error));
}

int profiler_select(struct profiler *profiler, bool adds, const char *name, const char *value, struct error *error)
{
    if (begin_command(profiler, error))
        return -1;
    int status = (adds ? selection_add : selection_remove)(profiler->selection, name, value, error);
    if (status == 0)
        status = targets_apply_selection(profiler->engine, profiler->config.options, profiler->selection, error);
    return end_command(profiler, status);
}

int profiler_inject(struct profiler *profiler, pid_t pid, struct injection_report *report, struct error *error)
{
    if (begin_command(profiler, error))
        return -1;
    return end_command(profiler, profiler->injector
                                     ? injector_request(profiler->injector, pid, report, error)
                                     : error_set(error,
                                                 "this Quartet writes to no process. Start it with --inject "
                                                 "--inject-only requested, or run quartet record --inject -p %d",
                                                 pid));
}

int profiler_restart(struct profiler *profiler, struct error *error)
{
    if (begin_command(profiler, error))
        return -1;
    wait_for_room(profiler);
    return end_command(profiler, profiler_rebuild(profiler, 0, error));
}

struct batch *profiler_snapshot(struct profiler *profiler, struct error *error)
{
    struct closed_window snapshot;
    if (begin_command(profiler, error) ||
        end_command(profiler, scheduler_snapshot(profiler->scheduler, &snapshot, error)))
        return NULL;
    struct profiler_status status = profiler_status(profiler);
    return batch_worker_build(profiler->batch_worker, &snapshot, status.engine_name, error);
}
