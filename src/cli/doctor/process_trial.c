#include "cli/doctor/process_trial.h"

#include "profiler/profiler.h"

#define DURATION_NS (500 * NS_PER_MS)
#define LONGEST_NS (60 * NS_PER_S)

static void keep_coverage(void *context, struct batch *batch)
{
    json_t *manifest = json_loadb((const char *)batch->manifest.bytes, batch->manifest.size, 0, NULL);
    json_t **coverage = context;
    if (!*coverage)
        *coverage = json_incref(json_object_get(manifest, "coverage"));
    json_decref(manifest);
}

static int record(const struct options *options, const char *shim_path, json_t **coverage, struct error *error)
{
    struct system_clock system;
    system_clock_init(&system);
    struct profiler *profiler = profiler_new(
        &(struct profiler_config){.options = options, .clock = &system.clock, .shim_path = shim_path}, error);
    int status =
        !profiler || profiler_subscribe(profiler, keep_coverage, coverage, error) || profiler_start(profiler, error)
            ? -1
            : 0;
    if (status == 0) {
        system.clock.wait(&system.clock, &(struct pollfd){profiler_ended_fd(profiler), POLLIN, 0}, 1,
                          system.clock.now_ns(&system.clock) + LONGEST_NS);
        status = profiler_flush(profiler, -1, error);
    }
    profiler_free(profiler);
    return status;
}

json_t *process_trial_run(uint32_t pid, const char *engine, const char *shim_path, struct error *error)
{
    struct options options;
    json_t *coverage = NULL;
    int status = options_init(&options, FOR_LIBRARY, error) ||
                         options_set(&options, option_find(FOR_LIBRARY, "engine"), engine, error)
                     ? -1
                     : 0;
    if (status == 0 && !array_push(&options.pids, (pid_t)pid))
        status = error_no_memory(error);
    options.duration_ns = DURATION_NS;
    options.flush_timeout_ns = LONGEST_NS;
    if (status == 0 && record(&options, shim_path, &coverage, error) == 0 && !coverage)
        error_set(error, "it ended before anything was recorded");
    options_clear(&options);
    return coverage;
}
