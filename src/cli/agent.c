#include <inttypes.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/run.h"
#include "cli/shim_path.h"
#include "deliver/batch_folder.h"
#include "options/units.h"
#include "profiler/sinks.h"
#include "select/targets.h"

/* systemd's protocol is one datagram, too little to depend on its library for. */
static void notify_systemd(struct log *log, const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || (path[0] != '/' && path[0] != '@') || strlen(path) >= sizeof(address.sun_path))
        return;
    memcpy(address.sun_path, path, strlen(path));
    if (path[0] == '@')
        address.sun_path[0] = '\0';

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    if (fd < 0 || sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address, length) < 0)
        log_warning(log, "cannot notify systemd at %s: %m", path);
    if (fd >= 0)
        close(fd);
}

/* Only the agent prunes by default, and `record` has the same default folder. */
static void warn_of_pruning(struct log *log, const struct options *options)
{
    const char *folder = sinks_output_folder(options);
    size_t count = folder && options->keep_batches ? batch_folder_count(folder) : 0;
    if (count)
        log_warning(log,
                    "%s already holds %zu batch%s, which --keep %" PRIu64 " will remove in time; --keep 0 keeps all",
                    folder, count, count == 1 ? "" : "es", options->keep_batches);
}

static int serve_until_stopped(struct run *run, const struct options *options, struct error *error)
{
    static const char *const reasons[] = {
        [END_NONE] = "a signal asked for it",     [END_REQUESTED] = "a client asked for it",
        [END_DURATION] = "--duration has passed", [END_TARGETS_GONE] = "the last target has ended",
        [END_FAILURE] = "profiling has failed",
    };
    warn_of_pruning(run->log, options);
    if (run_start(run, error))
        return -1;
    struct profiler_status status = profiler_status(run->profiler);
    log_info(run->log, "ready%s: profiling %s with the %s engine at %u Hz, in windows of %s",
             status.settings.enabled ? "" : " but disabled", options->all ? "the whole node" : "the named targets",
             status.engine_name, status.settings.frequency_hz, units_format_time(status.settings.period_ns).text);
    notify_systemd(run->log, "READY=1");

    run_wait(run, CLOCK_NEVER, -1);
    notify_systemd(run->log, "STOPPING=1");
    log_info(run->log, "stopping: %s", reasons[profiler_status(run->profiler).end_reason]);
    return run_flush(run, error);
}

int command_agent(struct options *options, char **operands UNUSED)
{
    struct console console;
    if (run_check_options(options))
        return EXIT_USAGE;
    if (console_open_queued(&console, options))
        return EXIT_FAILURE;
    options->all_is_implied = !targets_are_named(options);
    options->all |= options->all_is_implied;
    char *shim_path = shim_path_find();

    struct run run;
    struct error error;
    bool is_open = run_open(&run, options, console.log, 0, NULL, shim_path, &error) == 0;
    int status = is_open && console_start(&console, &error) == 0 && serve_until_stopped(&run, options, &error) == 0
                     ? EXIT_SUCCESS
                     : EXIT_FAILURE;
    if (status)
        log_error(console.log, "%s", error.text);
    if (is_open && run_release(&run)) {
        console_flush(&console);
        _exit(status);
    }
    if (is_open)
        run_close(&run);
    free(shim_path);
    console_close(&console);
    return status;
}
