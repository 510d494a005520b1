#include "cli/status_line.h"

#include <inttypes.h>
#include <stdio.h>

void status_line_format(char *line, size_t line_bytes, struct profiler *profiler, uint64_t elapsed_ns)
{
    struct profiler_status status = profiler_status(profiler);
    struct collector_counters total = {0};
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        collector_counters_add(&total, &status.collectors[kind]);

    uint64_t queued = 0;
    struct delivery *delivery = profiler_delivery(profiler);
    for (size_t i = 0; i < delivery_sink_count(delivery); i++)
        queued += delivery_sink_status(delivery, i).queued;

    char lost[40] = "";
    char waiting[40] = "";
    if (total.lost)
        snprintf(lost, sizeof(lost), ", %" PRIu64 " lost", total.lost);
    if (queued)
        snprintf(waiting, sizeof(waiting), ", %" PRIu64 " to deliver", queued);
    uint64_t seconds = elapsed_ns / NS_PER_S;
    snprintf(line, line_bytes, "quartet: %s %" PRIu64 ":%02" PRIu64 ", %" PRIu64 " %s, %" PRIu64 " samples%s%s ",
             status.settings.enabled ? "recording" : "paused", seconds / 60, seconds % 60, status.batches,
             status.batches == 1 ? "batch" : "batches", total.samples, lost, waiting);
}
