#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/page_server.h"
#include "cli/progress_bar.h"
#include "cli/summary_settings.h"
#include "options/time_bound.h"
#include "report/output/change_output.h"
#include "report/report.h"

/* A profile's name stands for its main sample type. */
static const char *resolve_type(const char *name)
{
    for (int kind = 0; name && kind < PROFILE_COUNT; kind++)
        if (strcmp(name, profile_formats[kind].name) == 0)
            return profile_formats[kind].values[profile_formats[kind].default_value].type;
    return name && strcmp(name, "touched") == 0 ? "touched_space" : name;
}

static bool has_format(const struct options *options, const char *format)
{
    return strcmp(options->format, format) == 0;
}

static struct report *load(const struct options *options, char **paths, const char *arguments, struct console *console,
                           struct error *error)
{
    struct progress_bar bar = progress_bar_start(console, -1);
    struct report_config config = {
        .query = {.pids = options->pids.items,
                  .pid_count = options->pids.count,
                  .process = options->process_pattern,
                  .thread = options->thread_pattern,
                  .function = options->function_pattern,
                  .labels = (const char *const *)options->labels.items,
                  .label_count = options->labels.count,
                  .type = resolve_type(options->sample_type)},
        .ranks_idle = options->ranks_idle,
        .for_page = options->html_file || options->serve,
        .for_json = has_format(options, "json"),
        .for_pprof = has_format(options, "pprof"),
        .for_trace = has_format(options, "perfetto"),
        .needs_all_stacks = has_format(options, "folded") || has_format(options, "perfetto"),
        .columns = summary_columns(STDOUT_FILENO),
        .arguments = arguments,
        .log = console->log,
        .progress = progress_bar_advance,
        .progress_context = &bar,
    };
    struct plan plan = {0}, base = {0};
    bool ok = !(options->from && time_bound_parse(options->from, &config.query.from, error)) &&
              !(options->to && time_bound_parse(options->to, &config.query.to, error));
    for (; ok && *paths; paths++)
        ok = !plan_add_path(&plan, *paths, error);
    for (size_t i = 0; ok && i < options->diff_paths.count; i++)
        ok = !plan_add_path(&base, options->diff_paths.items[i], error);
    struct report *report = ok ? report_load(&config, &plan, options->diff_paths.count ? &base : NULL, error) : NULL;
    progress_bar_end(&bar);
    plan_clear(&plan);
    plan_clear(&base);
    return report;
}

static int write_stream(report_writer *writer, struct report *report, FILE *stream, const char *name,
                        struct error *error)
{
    if (writer(report, stream, error))
        return -1;
    return fflush(stream) || ferror(stream) ? error_set_errno(error, errno, "cannot write %s", name) : 0;
}

/* Through a file beside it, so that a failure leaves an earlier page as it was. */
static int write_page_file(struct report *report, const char *path, struct error *error)
{
    struct stat status;
    bool is_direct = lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
    char partial[PATH_MAX];
    snprintf(partial, sizeof(partial), "%s.%d.partial", path, getpid());
    FILE *stream = is_direct ? fopen(path, "we") : fopen(partial, "wxe");
    if (!stream)
        return error_set_errno(error, errno, "cannot write %s", path);
    int result = write_stream(report_write_page, report, stream, path, error);
    if (fclose(stream) && !result)
        result = error_set_errno(error, errno, "cannot write %s", path);
    if (!is_direct && !result && rename(partial, path))
        result = error_set_errno(error, errno, "cannot write %s", path);
    if (!is_direct && result)
        unlink(partial);
    return result;
}

static int show_page(const struct options *options, struct report *report, struct console *console, struct error *error)
{
    if (options->html_file && strcmp(options->html_file, "-") == 0) {
        if (write_stream(report_write_page, report, stdout, "the page", error))
            return -1;
    } else if (options->html_file) {
        if (write_page_file(report, options->html_file, error))
            return -1;
        log_info(console->log, "wrote %s", options->html_file);
    }
    if (!options->serve)
        return 0;
    struct page_server *server = page_server_new(options->serve_port, error);
    int result = server ? page_server_start(server, report, console, error) : -1;
    if (!result)
        page_server_wait();
    page_server_free(server);
    return result;
}

static int show(const struct options *options, struct report *report, struct console *console, struct error *error)
{
    if (report->config.for_page)
        return show_page(options, report, console, error);
    if (has_format(options, "folded") || has_format(options, "pprof"))
        report_warn_of_gaps(report, report->config.for_pprof ? report->chosen_type : report->recording.default_type);
    if (report->config.for_trace) {
        report_warn_of_gaps(report, catalog_find_type(&report->catalog, "off_cpu"));
        return write_stream(report_write_perfetto, report, stdout, "the trace", error);
    }
    report_writer *writer = has_format(options, "folded")  ? report_write_folded
                            : has_format(options, "json")  ? report_write_json
                            : has_format(options, "pprof") ? report_write_pprof
                            : options->is_long             ? report_write_long_summary
                                                           : report_write_summary;
    return write_stream(writer, report, stdout, "the report", error);
}

static const char *find_misuse(const struct options *options, char **paths)
{
    if (!*paths)
        return "report needs a path: a folder of batches, or a file of pprof or folded stacks";
    if ((options->html_file || options->serve) && !has_format(options, "text"))
        return "--format does not go with --html or --serve";
    if (options->fail_above && !options->diff_paths.count)
        return "--fail-above needs --diff BASE";
    if (has_format(options, "pprof") && isatty(STDOUT_FILENO))
        return "--format pprof is binary; redirect it to a file";
    if (has_format(options, "perfetto") && (options->diff_paths.count || options->sample_type))
        return "--format perfetto does not go with --diff or --type";
    if (has_format(options, "perfetto") && isatty(STDOUT_FILENO))
        return "--format perfetto is binary; redirect it to a file";
    return NULL;
}

int command_report(struct options *options, char **operands)
{
    const char *misuse = find_misuse(options, operands);
    if (misuse) {
        console_error("%s", misuse);
        return EXIT_USAGE;
    }
    struct console console;
    if (console_open(&console, options))
        return EXIT_FAILURE;
    struct error error;
    char *arguments = summary_arguments(options, (const char *const *)operands);
    struct report *report = load(options, operands, arguments, &console, &error);
    int result = report ? show(options, report, &console, &error) : -1;
    int regressions = !result && options->fail_above
                          ? change_output_gate(report, strtod(options->fail_above, NULL) / 100, &error)
                          : 0;
    result = regressions < 0 ? -1 : result;
    if (result)
        log_error(console.log, "%s", error.text);
    report_free(report);
    free(arguments);
    console_close(&console);
    return result ? EXIT_FAILURE : regressions ? EXIT_REGRESSION : EXIT_SUCCESS;
}
