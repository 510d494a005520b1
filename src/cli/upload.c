#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "deliver/recorded.h"
#include "profiler/sinks.h"

/* A server that fails for less than this has not shown that it fails one batch again and again. */
#define MIN_PROBE_TIMEOUT_NS NS_PER_S

struct upload {
    const struct options *options;
    struct console console;
    struct system_clock system;
    struct delivery *delivery;
    size_t unreadable;
};

/* The sum over all sinks. */
static struct sink_status total_status(struct upload *upload)
{
    struct sink_status total = {0};
    for (size_t i = 0; i < delivery_sink_count(upload->delivery); i++) {
        struct sink_status sink = delivery_sink_status(upload->delivery, i);
        total.delivered += sink.delivered;
        total.dropped += sink.dropped;
        total.failed_attempts += sink.failed_attempts;
        total.queued += sink.queued;
        total.spooled += sink.spooled;
        total.deferred += sink.deferred;
    }
    return total;
}

/* A slow server may take as long as its requests may; --flush-timeout limits only the retries. */
static struct sink_status wait_for_sinks(struct upload *upload, bool with_deferred)
{
    struct clock *clock = &upload->system.clock;
    struct sink_status after = total_status(upload);
    struct sink_status before;
    do {
        before = after;
        delivery_drain(upload->delivery, clock->now_ns(clock) + MAX(upload->options->flush_timeout_ns, 10 * NS_PER_MS),
                       -1, with_deferred);
        after = total_status(upload);
    } while (after.queued > (with_deferred ? 0 : after.deferred) && after.failed_attempts == before.failed_attempts);
    return after;
}

static void show_progress(struct upload *upload, size_t number, size_t count, const char *outcome, const char *path)
{
    char line[600];
    snprintf(line, sizeof(line), "%zu/%zu %s %s", number, count, outcome, path);
    const char *level = upload->options->log_level;
    if (console_has_terminal(&upload->console))
        console_set_status(&upload->console, line);
    /* Not through the log, which would leave out all but the first few. */
    else if (!upload->console.is_json && (strcmp(level, "info") == 0 || strcmp(level, "debug") == 0))
        console_error("%s", line);
}

/* One at a time, so that no queue overflows and a stop has a clear place. When one keeps failing, the next
 * tells whether the server is down or only fails that one. */
static void send_batches(struct upload *upload, const recorded_paths *paths)
{
    struct sink_status status = wait_for_sinks(upload, false);
    size_t first_stuck = SIZE_MAX;
    for (size_t i = 0; i < paths->count; i++) {
        struct error error;
        struct batch *batch = recorded_read(paths->items[i], &error);
        if (!batch) {
            log_error(upload->console.log, "%s", error.text);
            upload->unreadable++;
            continue;
        }
        delivery_submit(upload->delivery, batch);
        batch_release(batch);
        uint64_t dropped_before = status.dropped;
        uint64_t queued_before = status.queued;
        uint64_t deferred_before = status.deferred;
        status = wait_for_sinks(upload, false);
        bool is_stuck = status.queued > MAX(status.spooled, status.deferred);
        first_stuck = !is_stuck ? SIZE_MAX : status.deferred > deferred_before ? i : MIN(first_stuck, i);
        if (is_stuck && (first_stuck < i || upload->options->flush_timeout_ns < MIN_PROBE_TIMEOUT_NS))
            break;
        const char *outcome = status.dropped > dropped_before   ? "not taken:"
                              : status.queued <= queued_before  ? "sent"
                              : status.spooled == status.queued ? "spooled"
                                                                : "not sent yet:";
        show_progress(upload, i + 1, paths->count, outcome, paths->items[i]);
    }
    if (first_stuck != SIZE_MAX)
        log_error(upload->console.log, "stopped at %s, batch %zu of %zu", paths->items[first_stuck], first_stuck + 1,
                  paths->count);
    else if (status.deferred)
        wait_for_sinks(upload, true);
}

static int upload_paths(struct upload *upload, char **operands, struct error *error)
{
    recorded_paths paths = {0};
    int result = 0;
    for (; result == 0 && *operands; operands++)
        result = recorded_find(*operands, &paths, error);
    if (result == 0 && recorded_drop_repeats(&paths, error) == 0)
        upload->delivery = sinks_open(upload->options, upload->console.log, &upload->system.clock, error);
    if (upload->delivery)
        send_batches(upload, &paths);
    recorded_paths_clear(&paths);
    console_set_status(&upload->console, NULL);
    if (!upload->delivery || delivery_report(upload->delivery, error) < 0)
        return -1;
    if (upload->unreadable)
        return error_set(error, "%zu of the batches could not be read; the others were sent", upload->unreadable);
    for (size_t i = 0; i < delivery_sink_count(upload->delivery); i++) {
        struct sink_status sink = delivery_sink_status(upload->delivery, i);
        if (sink.spooled)
            return error_set(error, "run this again without the paths to send what the spool keeps");
        log_info(upload->console.log, "sent %" PRIu64 " batch%s to %s", sink.delivered, sink.delivered == 1 ? "" : "es",
                 sink.name);
    }
    return 0;
}

int command_upload(struct options *options, char **operands)
{
    if (!options->uploads.count || (!*operands && !options->spool_folder)) {
        console_error("%s; see quartet upload --help", options->uploads.count ? "name the batches to send, or a --spool"
                                                                              : "say where to send with --upload");
        return EXIT_USAGE;
    }
    struct upload upload = {.options = options};
    if (console_open(&upload.console, options))
        return EXIT_FAILURE;
    system_clock_init(&upload.system);
    struct error error;
    int result = upload_paths(&upload, operands, &error);
    if (result < 0)
        log_error(upload.console.log, "%s", error.text);
    delivery_free(upload.delivery);
    console_close(&upload.console);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
