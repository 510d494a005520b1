#include "profiler/sinks.h"

#include "base/budget.h"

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
        .upload_spread_ns = options->user == FOR_AGENT ? options->period_ns / 4 : 0,
    };
    return delivery_new(&config, error);
}
