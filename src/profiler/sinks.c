#include "profiler/sinks.h"

#include "base/budget.h"

#define MAX_SPREAD_NS (15 * NS_PER_S)

const char *sinks_output_folder(const struct options *options)
{
    bool needs_default = !options->output_folder && !options->uploads.count && options->user != FOR_LIBRARY;
    return needs_default ? "quartet-profiles" : options->output_folder;
}

struct delivery *sinks_open(const struct options *options, struct log *log, struct clock *clock, struct error *error)
{
    struct delivery_config config = {
        .log = log,
        .clock = clock,
        .max_queue_bytes = budget_divide(options->max_memory_bytes).sink_queue_bytes,
        .output_folder = sinks_output_folder(options),
        .keep_batches = options->keep_batches,
        .uploads = (const char *const *)options->uploads.items,
        .upload_count = options->uploads.count,
        /* Agents end their windows together, and would otherwise all call the backend in the same instant. */
        .upload_spread_ns = options->user == FOR_AGENT ? MIN(options->period_ns / 4, MAX_SPREAD_NS) : 0,
        .upload_timeout_ns = options->upload_timeout_ns,
        .max_request_bytes = options->upload_max_bytes,
        .access.skip_tls_verification = options->upload_insecure,
        .spool_folder = options->spool_folder,
        .max_spool_bytes = options->spool_bytes,
        /* What `upload` sends is on disk already, while a spooled batch may be the only copy. */
        .never_evicts_files = options->user == FOR_UPLOAD,
        /* So that a unit or a manifest can name the spool before anyone names an upload. */
        .spool_may_be_unused = options->user == FOR_AGENT,
    };
    for (int option = 0; option < ACCESS_OPTION_COUNT; option++) {
        const text_list *values = &options->upload_access[option];
        config.access.values[option] = (struct access_values){(const char *const *)values->items, values->count};
    }
    return delivery_new(&config, error);
}
