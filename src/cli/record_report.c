#include "cli/record_report.h"

#include <string.h>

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
    struct report *report; /* until it is served */
    struct page_server *server;
    bool is_serving;
};

static bool wants_summary(const struct record_report *self)
{
    return !self->console->is_json && log_level_from_name(self->options->log_level) >= LOG_LEVEL_INFO;
}

static void keep_batch(void *context, struct batch *batch)
{
    struct record_report *self = context;
    if (!self->from.kind)
        self->from = (struct time_bound){BOUND_ABSOLUTE, (int64_t)batch->start_ns};
    /* The wall clock may step back. */
    self->from.ns = MIN(self->from.ns, (int64_t)batch->start_ns);
    self->to = (struct time_bound){BOUND_ABSOLUTE, MAX(self->to.ns, (int64_t)batch->end_ns)};
    if (!array_push(&self->batches, batch)) {
        self->dropped++;
        return;
    }
    self->bytes += batch_bytes(batch_hold(batch));
    bool has_folder = sinks_output_folder(self->options);
    size_t limit = has_folder && self->dropped           ? 0
                   : self->options->serve && !has_folder ? KEPT_BYTES_FOR_PAGE
                                                         : KEPT_BYTES;
    while (self->batches.count > 1 && self->bytes > limit) {
        struct batch **batches = self->batches.items;
        self->bytes -= batch_bytes(batches[0]);
        batch_release(batches[0]);
        memmove(batches, batches + 1, --self->batches.count * sizeof(*batches));
        self->dropped++;
    }
}

struct record_report *record_report_new(struct profiler *profiler, struct console *console, struct error *error)
{
    struct record_report *self = calloc(1, sizeof(*self));
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    self->options = profiler_options(profiler);
    self->console = console;
    if ((self->options->serve && !(self->server = page_server_new(self->options->serve_port, error))) ||
        ((self->server || wants_summary(self)) && profiler_subscribe(profiler, keep_batch, self, error))) {
        record_report_free(self);
        return NULL;
    }
    return self;
}

void record_report_free(struct record_report *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->batches.count; i++)
        batch_release(self->batches.items[i]);
    array_clear(&self->batches);
    page_server_free(self->server);
    report_free(self->report);
    free(self);
}

static struct report *load(struct record_report *self, struct error *error)
{
    struct report_config config = {.for_page = self->server, .log = self->console->log};
    struct plan plan = {0};
    const char *folder = self->dropped ? sinks_output_folder(self->options) : NULL;
    bool ok = true;
    if (folder) {
        config.query = (struct report_query){.from = self->from, .to = self->to};
        ok = !plan_add_path(&plan, folder, error);
    } else if (self->dropped) {
        log_info(config.log, "the report covers the last %zu batches; with --output it would cover all",
                 self->batches.count);
    }
    for (size_t i = 0; ok && !folder && i < self->batches.count; i++)
        ok = !plan_add_batch(&plan, self->batches.items[i], error);
    struct report *report = ok ? report_load(&config, &plan, NULL, error) : NULL;
    plan_clear(&plan);
    return report;
}

/* In one write, since a command that is still running shares the stream. */
static int print_summary(struct report *report, struct error *error)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return error_no_memory(error);
    fputc('\n', stream);
    bool failed = report_write_text(report, stream, error) || ferror(stream);
    failed |= fclose(stream) != 0;
    if (!failed)
        fwrite(text, 1, size, stderr);
    free(text);
    return failed ? error_no_memory(error) : 0;
}

void record_report_print(struct record_report *self, struct profiler *profiler)
{
    profiler_unsubscribe(profiler, keep_batch, self);
    if (!self->batches.count)
        return;
    struct error error;
    if (!(self->report = load(self, &error)) || (wants_summary(self) && print_summary(self->report, &error)))
        log_warning(self->console->log, "no summary: %s", error.text);
}

bool record_report_serve(struct record_report *self)
{
    struct error error;
    if (self->server && self->report && !(self->is_serving = !page_server_start(self->server, self->report, &error)))
        log_error(self->console->log, "%s", error.text);
    report_free(self->report);
    self->report = NULL;
    return self->is_serving;
}
