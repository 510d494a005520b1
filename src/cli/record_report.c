#include "cli/record_report.h"

#include <dirent.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/progress_bar.h"
#include "cli/summary_settings.h"
#include "profiler/sinks.h"
#include "report/report.h"

/* A longer recording is read back from its folder. Without one, the report covers the newest batches. */
#define KEPT_BYTES (4 * MIB)
#define KEPT_BYTES_FOR_PAGE (64 * MIB)

struct record_report {
    const struct options *options;
    struct console *console;
    ARRAY_OF(struct batch *) batches;
    size_t bytes;
    size_t dropped;
    struct time_bound from, to;
    char *arguments;
    struct report *report; /* until it is served */
    struct page_server *server;
    bool is_serving;
};

static bool wants_summary(const struct record_report *ending)
{
    return !ending->console->is_json && log_level_from_name(ending->options->log_level) >= LOG_LEVEL_INFO;
}

static void keep_batch(void *context, struct batch *batch)
{
    struct record_report *ending = context;
    if (!ending->from.kind)
        ending->from = (struct time_bound){BOUND_ABSOLUTE, .ns = (int64_t)batch->start_ns};
    /* The wall clock may step back. */
    ending->from.ns = MIN(ending->from.ns, (int64_t)batch->start_ns);
    ending->to = (struct time_bound){BOUND_ABSOLUTE, .ns = MAX(ending->to.ns, (int64_t)batch->end_ns)};
    if (!array_push(&ending->batches, batch)) {
        ending->dropped++;
        return;
    }
    ending->bytes += batch_bytes(batch_hold(batch));
    bool has_folder = sinks_output_folder(ending->options);
    size_t limit = has_folder && ending->dropped           ? 0
                   : ending->options->serve && !has_folder ? KEPT_BYTES_FOR_PAGE
                                                           : KEPT_BYTES;
    while (ending->batches.count > 1 && ending->bytes > limit) {
        struct batch **batches = ending->batches.items;
        ending->bytes -= batch_bytes(batches[0]);
        batch_release(batches[0]);
        memmove(batches, batches + 1, --ending->batches.count * sizeof(*batches));
        ending->dropped++;
    }
}

struct record_report *record_report_new(struct profiler *profiler, struct console *console, struct error *error)
{
    struct record_report *ending = calloc(1, sizeof(*ending));
    if (!ending) {
        error_no_memory(error);
        return NULL;
    }
    ending->options = profiler_options(profiler);
    ending->console = console;
    if ((ending->options->serve && !(ending->server = page_server_new(ending->options->serve_port, error))) ||
        ((ending->server || wants_summary(ending)) && profiler_subscribe(profiler, keep_batch, ending, error))) {
        record_report_free(ending);
        return NULL;
    }
    return ending;
}

void record_report_free(struct record_report *ending)
{
    if (!ending)
        return;
    for (size_t i = 0; i < ending->batches.count; i++)
        batch_release(ending->batches.items[i]);
    array_clear(&ending->batches);
    page_server_free(ending->server);
    report_free(ending->report);
    free(ending->arguments);
    free(ending);
}

static bool has_advised(void *console, const char *remedy)
{
    return console_has_warned(console, remedy);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* An earlier recording in the same folder must not join this one's evidence. */
static char *arguments_for(const struct record_report *ending, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(count < 0 ? NULL : entries);
    char from[32] = "";
    struct tm parts;
    if (count > (int)(ending->batches.count + ending->dropped) &&
        gmtime_r(&(time_t){ending->from.ns / (int64_t)NS_PER_S}, &parts)) {
        size_t length = strftime(from, sizeof(from), "%FT%T", &parts);
        snprintf(from + length, sizeof(from) - length, ".%03d", (int)(ending->from.ns / (int64_t)NS_PER_MS % 1000));
    }
    return summary_arguments(&(struct options){.from = from[0] ? from : NULL}, (const char *const[]){folder, NULL});
}

static struct report *load(struct record_report *ending, int cancel_fd, struct error *error)
{
    struct progress_bar bar = progress_bar_start(ending->console, cancel_fd);
    const char *output = sinks_output_folder(ending->options);
    ending->arguments = output ? arguments_for(ending, output) : NULL;
    struct report_config config = {
        .columns = summary_columns(STDERR_FILENO),
        .arguments = ending->arguments,
        .for_page = ending->server,
        .log = ending->console->log,
        .has_advised = has_advised,
        .advice_context = ending->console,
        .progress = progress_bar_advance,
        .progress_context = &bar,
    };
    struct plan plan = {0};
    const char *folder = ending->dropped ? output : NULL;
    bool ok = true;
    if (folder) {
        config.query = (struct report_query){.from = ending->from, .to = ending->to};
        ok = !plan_add_path(&plan, folder, error);
    } else if (ending->dropped) {
        log_info(config.log, "the report covers the last %zu batches; with --output it would cover all",
                 ending->batches.count);
    }
    for (size_t i = 0; ok && !folder && i < ending->batches.count; i++)
        ok = !plan_add_batch(&plan, ending->batches.items[i], error);
    struct report *report = ok ? report_load(&config, &plan, NULL, error) : NULL;
    progress_bar_end(&bar);
    plan_clear(&plan);
    return report;
}

/* In one write, since a command that is still running shares the stream. */
static int print_summary(struct report *report, bool is_long, struct console *console, struct error *error)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return error_no_memory(error);
    fputc('\n', stream);
    bool failed = (is_long ? report_write_long_summary : report_write_summary)(report, stream, error) || ferror(stream);
    failed |= fclose(stream) != 0;
    if (!failed)
        console_print(console, text);
    free(text);
    return failed ? error_no_memory(error) : 0;
}

void record_report_print(struct record_report *ending, struct profiler *profiler, int cancel_fd)
{
    profiler_unsubscribe(profiler, keep_batch, ending);
    if (!ending->batches.count)
        return;
    struct error error;
    if (!(ending->report = load(ending, cancel_fd, &error)) ||
        (wants_summary(ending) && print_summary(ending->report, ending->options->is_long, ending->console, &error)))
        log_warning(ending->console->log, "no summary: %s", error.text);
}

bool record_report_serve(struct record_report *ending)
{
    struct error error;
    if (ending->server && ending->report &&
        !(ending->is_serving = !page_server_start(ending->server, ending->report, ending->console, &error)))
        log_error(ending->console->log, "%s", error.text);
    report_free(ending->report);
    ending->report = NULL;
    return ending->is_serving;
}
