#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/record_report.h"
#include "cli/run.h"
#include "cli/shim_path.h"
#include "cli/status_line.h"
#include "profiler/sinks.h"
#include "select/targets.h"

#define STATUS_LINE_NS (500 * NS_PER_MS)

struct recording {
    const struct options *options;
    struct console console;
    char *shim_path;
    struct launch launch;
    struct run run;
    struct record_report *report;
    bool has_started;
};

static int hold_command(struct recording *recording, char **command, struct error *error)
{
    const struct options *options = recording->options;
    const char *shim_path = options->profiles & PROFILE_BIT(PROFILE_ALLOC) ? recording->shim_path : NULL;
    /* LD_PRELOAD has no way to quote these. */
    bool can_preload = shim_path && !strpbrk(shim_path, ": ");
    if (launch_hold(&recording->launch, command, can_preload ? shim_path : NULL, options->alloc_interval_bytes, error))
        return -1;
    if (shim_path && !can_preload)
        log_warning(recording->console.log, "cannot preload %s, whose path has a space or a colon", shim_path);
    else if (!shim_path && options->profiles & PROFILE_BIT(PROFILE_ALLOC))
        log_warning(recording->console.log,
                    "libquartet_alloc.so is neither beside quartet nor installed; showing page faults instead");
    return 0;
}

static void wait_for_end(struct recording *recording)
{
    /* The whole node, or a selection from it, never ends, so a command sets the length. */
    int exited_fd =
        recording->options->all || selection_is_given(recording->options) ? recording->run.signals.exited_fd : -1;
    uint64_t start_ns = clock_monotonic_ns();
    uint64_t refresh_ns = console_has_terminal(&recording->console) ? STATUS_LINE_NS : CLOCK_NEVER;
    while (!run_wait(&recording->run, refresh_ns, exited_fd)) {
        char line[160];
        status_line_format(line, sizeof(line), recording->run.profiler, clock_monotonic_ns() - start_ns);
        console_set_status(&recording->console, line);
    }
}

static void say_what_was_written(struct recording *recording)
{
    uint64_t batches = profiler_status(recording->run.profiler).batches;
    const char *folder = sinks_output_folder(recording->options);
    const char *noun = batches == 1 ? "batch" : "batches";
    if (!batches)
        log_warning(recording->console.log, "nothing was recorded: profiling was never enabled");
    else if (folder)
        log_info(recording->console.log, "wrote %" PRIu64 " %s to %s", batches, noun, folder);
    else
        log_info(recording->console.log, "recorded %" PRIu64 " %s", batches, noun);
}

static int record(struct recording *recording, struct error *error)
{
    if (console_start(&recording->console, error))
        return -1;
    recording->report = record_report_new(recording->run.profiler, &recording->console, error);
    if (!recording->report || run_start(&recording->run, error) ||
        (recording->launch.pid && launch_release(&recording->launch, error)))
        return -1;
    recording->has_started = true;
    wait_for_end(recording);

    console_set_status(&recording->console, "quartet: finishing; Ctrl-C again quits at once ");
    int status = run_flush(&recording->run, error);
    console_set_status(&recording->console, NULL);
    if (status == 0) {
        say_what_was_written(recording);
        record_report_print(recording->report, recording->run.profiler, recording->run.signals.cancel_fd);
    }
    return status;
}

static int wait_for_command(struct recording *recording)
{
    struct clock *clock = &recording->run.clock.clock;
    struct pollfd exited = {.fd = recording->run.signals.exited_fd, .events = POLLIN};
    launch_cancel(&recording->launch);
    /* A command that outlives --duration should not hold up the page. */
    if (recording->has_started && poll(&exited, 1, 0) == 0)
        record_report_serve(recording->report);
    clock->wait(clock, &exited, 1, CLOCK_NEVER);
    return recording->run.signals.wait_status;
}

/* The summary is what the user came for, and a pager reads only as fast as they do. */
static void wait_for_reader(struct recording *recording)
{
    while (!recording->run.signals.interrupts && !console_flush(&recording->console))
        continue;
}

/* Returns a wait status. */
static int record_and_wait(struct recording *recording, char **command)
{
    struct log *log = recording->console.log;
    struct error error;
    if ((*command && hold_command(recording, command, &error)) ||
        run_open(&recording->run, recording->options, log, recording->launch.pid, command, recording->shim_path,
                 &error)) {
        log_error(log, "%s", error.text);
        launch_cancel(&recording->launch);
        if (recording->launch.pid)
            waitpid(recording->launch.pid, NULL, 0);
        return W_EXITCODE(EXIT_FAILURE, 0);
    }

    int own_status = W_EXITCODE(record(recording, &error) ? EXIT_FAILURE : EXIT_SUCCESS, 0);
    if (own_status)
        log_error(log, "%s", error.text);
    bool is_stuck = run_release(&recording->run);
    int command_status = *command ? wait_for_command(recording) : 0;
    int status =
        command_status && (recording->has_started || WIFSIGNALED(command_status)) ? command_status : own_status;
    launch_tidy(&recording->launch);
    wait_for_reader(recording);
    if (is_stuck) {
        console_flush(&recording->console);
        _exit(launch_pass_on(status));
    }
    run_close(&recording->run);
    if (recording->report && record_report_serve(recording->report))
        page_server_wait();
    record_report_free(recording->report);
    return status;
}

int command_record(struct options *options, char **operands)
{
    if (!*operands && !targets_are_named(options)) {
        console_error("record needs a target: a command after --, --pid or --all");
        return EXIT_USAGE;
    }
    struct recording recording = {.options = options};
    if (run_check_options(options))
        return EXIT_USAGE;
    if (console_open_queued(&recording.console, options))
        return EXIT_FAILURE;
    recording.shim_path = shim_path_find();
    int wait_status = record_and_wait(&recording, operands);
    free(recording.shim_path);
    console_close(&recording.console);
    return launch_pass_on(wait_status);
}
