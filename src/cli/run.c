#include "cli/run.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "cli/privileges.h"
#include "elf/parser/child.h"
#include "options/control_spec.h"

/* The engine keeps a descriptor for each mapped file, and some for each CPU. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* Before Quartet opens anything that could take the number of a descriptor that was not passed in. */
static int check_control_descriptors(const struct options *options)
{
    struct control_spec spec;
    if (!options->control || control_spec_parse(options->control, &spec, NULL))
        return 0;
    const int fds[] = {spec.fd, spec.ack_fd};
    for (size_t i = 0; i < ARRAY_LENGTH(fds); i++) {
        if (fds[i] >= 0 && fcntl(fds[i], F_GETFD) < 0) {
            console_error("--control %s: descriptor %d is not open", options->control, fds[i]);
            return -1;
        }
    }
    return 0;
}

int run_check_options(const struct options *options)
{
    bool waits_for_enable = options->start_disabled || options->delay_ns == CLOCK_NEVER;
    if (!waits_for_enable || options->control || options->user == FOR_AGENT)
        return check_control_descriptors(options);
    console_error("%s needs --control, or nothing could enable profiling",
                  options->start_disabled ? "--start-disabled" : "--delay -1");
    return -1;
}

int run_open(struct run *run, const struct options *options, struct log *log, pid_t launched_pid, char *const *command,
             const char *shim_path, struct error *error)
{
    *run = (struct run){.log = log};
    system_clock_init(&run->clock);
    raise_descriptor_limit();
    if (privileges_drop(options, launched_pid != 0, log, error) ||
        signal_watch_start(&run->signals, launched_pid, error))
        return -1;
    struct profiler_config config = {
        .options = options,
        .log = log,
        .clock = &run->clock.clock,
        .launched_pid = launched_pid,
        .command = command,
        .shim_path = shim_path,
    };
    if (parser_child_start(options->max_memory_bytes, error) == 0)
        run->profiler = profiler_new(&config, error);
    if (run->profiler && (run->services = services_new(run->profiler, log, error)))
        return 0;
    run_close(run);
    return -1;
}

int run_start(struct run *run, struct error *error)
{
    return profiler_start(run->profiler, error) || services_start(run->services, error) ? -1 : 0;
}

bool run_wait(struct run *run, uint64_t timeout_ns, int also_fd)
{
    struct clock *clock = &run->clock.clock;
    struct pollfd fds[] = {{.fd = profiler_ended_fd(run->profiler), .events = POLLIN},
                           {.fd = run->signals.stop_fd, .events = POLLIN},
                           {.fd = also_fd, .events = POLLIN}};
    uint64_t deadline_ns = timeout_ns == CLOCK_NEVER ? CLOCK_NEVER : clock->now_ns(clock) + timeout_ns;
    return clock->wait(clock, fds, ARRAY_LENGTH(fds), deadline_ns) != 0;
}

int run_flush(struct run *run, struct error *error)
{
    profiler_end(run->profiler);
    run->signals.is_flushing = true;
    run->has_flushed = true;
    return profiler_flush(run->profiler, run->signals.cancel_fd, error);
}

bool run_release(struct run *run)
{
    services_free(run->services);
    run->services = NULL;
    if (run->profiler && run->has_flushed && profiler_is_building(run->profiler))
        return true;
    profiler_free(run->profiler);
    run->profiler = NULL;
    parser_child_stop();
    return false;
}

void run_close(struct run *run)
{
    run_release(run);
    signal_watch_stop(&run->signals);
}
