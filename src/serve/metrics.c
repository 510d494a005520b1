#include "serve/metrics.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

/* A value in these units is written in seconds, without floating point, which a host's locale could change. */
enum scale {
    AS_IS,
    NS_AS_SECONDS,
};

struct writer {
    FILE *out;
    const char *name;
};

/* Begins a family; a name that ends in _total makes a counter. */
static void family(struct writer *writer, const char *name, const char *help)
{
    writer->name = name;
    fprintf(writer->out, "# HELP %s %s.\n# TYPE %s %s\n", name, help, name,
            text_ends_with(name, "_total") ? "counter" : "gauge");
}

/* `labels` holds names and values in turn, and ends in NULL. */
static void write_series(struct writer *writer, const char *const *labels, uint64_t value, enum scale scale)
{
    fputs(writer->name, writer->out);
    for (size_t i = 0; labels[i]; i += 2) {
        fprintf(writer->out, "%c%s=\"", i ? ',' : '{', labels[i]);
        for (const char *character = labels[i + 1]; *character; character++)
            fprintf(writer->out, "%s%c", strchr("\\\"", *character) ? "\\" : "", *character);
        fputs(labels[i + 2] ? "\"" : "\"}", writer->out);
    }
    if (scale == NS_AS_SECONDS)
        fprintf(writer->out, " %llu.%09llu\n", value / NS_PER_S, value % NS_PER_S);
    else
        fprintf(writer->out, " %" PRIu64 "\n", value);
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void single(struct writer *writer, const char *name, const char *help, uint64_t value, enum scale scale)
{
    family(writer, name, help);
    write_series(writer, LABELS(NULL), value, scale);
}

static void write_collectors(struct writer *writer, const struct profiler_status *status)
{
#define WRITE_COLLECTOR_COUNTER(counter, help)                    \
    family(writer, "quartet_collector_" #counter "_total", help); \
    for (int kind = 0; kind < PROFILE_COUNT; kind++)              \
        write_series(writer, LABELS("profile", profile_formats[kind].name), status->collectors[kind].counter, AS_IS);
    COLLECTOR_COUNTERS(WRITE_COLLECTOR_COUNTER)

    family(writer, "quartet_unwind_failures_total", "Stacks that could not be followed to their root, by reason");
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        for (int reason = UNWIND_FIRST_FAILURE; reason < UNWIND_STATUS_COUNT; reason++)
            write_series(writer, LABELS("profile", profile_formats[kind].name, "reason", unwind_status_name(reason)),
                         status->collectors[kind].unwind_failures_by_reason[reason], AS_IS);
    }
    family(writer, "quartet_collector_enabled", "Whether the collector is recording");
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        write_series(writer, LABELS("profile", profile_formats[kind].name), status->settings.enabled >> kind & 1,
                     AS_IS);
    family(writer, "quartet_collector_failed", "Whether the collector was chosen but does not work");
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        write_series(writer, LABELS("profile", profile_formats[kind].name), status->failed >> kind & 1, AS_IS);
}

static void write_profiler(struct writer *writer, const struct profiler_status *status, const struct options *options)
{
    family(writer, "quartet_info", "The release and the engine");
    write_series(writer, LABELS("version", QUARTET_VERSION, "engine", status->engine_name), 1, AS_IS);
    single(writer, "quartet_start_time_seconds", "When profiling began, since 1970", status->start_wall_ns,
           NS_AS_SECONDS);
    single(writer, "quartet_period_seconds", "The length of a window", status->settings.period_ns, NS_AS_SECONDS);
    single(writer, "quartet_frequency_hertz", "CPU samples a second per CPU", status->settings.frequency_hz, AS_IS);
    single(writer, "quartet_memory_budget_bytes", "The value of --max-memory", options->max_memory_bytes, AS_IS);
    single(writer, "quartet_batches_total", "Batches built", status->batches, AS_IS);
    single(writer, "quartet_restarts_total", "Times that the engine was built again", status->restarts, AS_IS);
    single(writer, "quartet_processes_skipped", "Processes that another Quartet holds", status->processes_skipped,
           AS_IS);
#define WRITE_PROFILER_COUNTER(counter, help) \
    single(writer, "quartet_" #counter "_total", help, status->counters.counter, AS_IS);
    PROFILER_COUNTERS(WRITE_PROFILER_COUNTER)
}

static void write_share(struct writer *writer, const char *const *labels, double share)
{
    write_series(writer, labels, (uint64_t)(share * NS_PER_S), NS_AS_SECONDS);
}

static void write_cost(struct writer *writer, const struct cost *cost)
{
    family(writer, "quartet_cost_seconds_total", "CPU time that profiling has cost, by where it was spent");
    write_series(writer, LABELS("part", "threads"), cost->threads_ns, NS_AS_SECONDS);
    write_series(writer, LABELS("part", "child"), cost->child_ns, NS_AS_SECONDS);
    write_series(writer, LABELS("part", "bpf"), cost->bpf_ns, NS_AS_SECONDS);
    write_series(writer, LABELS("part", "hooks"), cost->hooks_ns, NS_AS_SECONDS);
    family(writer, "quartet_overhead_ratio", "The cost in the last window, as a share of CPU time");
    write_share(writer, LABELS("of", "node"), cost->node_share);
    write_share(writer, LABELS("of", "worst_target"), cost->worst_target_share);
    family(writer, "quartet_rate_ratio", "The rates in the last window, as shares of those that were asked for");
    for (int part = 0; part < COST_PART_COUNT; part++)
        write_share(writer, LABELS("rate", cost_part_rate_name(part)), cost->rates.of[part]);
}

static void write_sinks(struct writer *writer, struct delivery *delivery)
{
#define FIELD(name) offsetof(struct sink_status, name)
    static const struct {
        const char *name;
        const char *help;
        size_t offset;
        enum scale scale;
    } columns[] = {
        {"quartet_sink_dropped_cpu_samples_total", "CPU samples in the batches that were lost",
         FIELD(dropped_cpu_samples), AS_IS},
        {"quartet_sink_failed_attempts_total", "Attempts that failed and were to be repeated", FIELD(failed_attempts),
         AS_IS},
        {"quartet_sink_queued_batches", "Batches that wait, in memory or in the spool", FIELD(queued), AS_IS},
        {"quartet_sink_queue_bytes", "Memory of the batches that wait", FIELD(memory_bytes), AS_IS},
        {"quartet_sink_spooled_batches", "Batches that wait in the spool", FIELD(spooled), AS_IS},
        {"quartet_sink_spool_bytes", "Disk space of the spool, with what was set aside", FIELD(spool_bytes), AS_IS},
        {"quartet_sink_spool_write_failures_total", "Times that the spool could not take a batch",
         FIELD(spool_write_failures), AS_IS},
        {"quartet_sink_last_delivery_time_seconds", "When a batch last arrived, since 1970", FIELD(last_delivery_ns),
         NS_AS_SECONDS},
    };
    struct sink_status sinks[DELIVERY_MAX_SINKS];
    size_t count = delivery_sink_count(delivery);
    for (size_t i = 0; i < count; i++)
        sinks[i] = delivery_sink_status(delivery, i);

    family(writer, "quartet_sink_batches_total", "Batches that have left the queue, by result");
    for (size_t i = 0; i < count; i++) {
#define WRITE_RESULT(result) \
    write_series(writer, LABELS("sink", sinks[i].name, "result", #result), sinks[i].result, AS_IS);
        WRITE_RESULT(delivered)
        SINK_LOSSES(WRITE_RESULT)
    }
    for (size_t column = 0; column < ARRAY_LENGTH(columns); column++) {
        family(writer, columns[column].name, columns[column].help);
        for (size_t i = 0; i < count; i++)
            write_series(writer, LABELS("sink", sinks[i].name),
                         *(const uint64_t *)((const char *)&sinks[i] + columns[column].offset), columns[column].scale);
    }
}

static uint64_t number_after(const char *text, const char *key)
{
    const char *field = strstr(text, key);
    return field ? strtoull(field + strlen(key), NULL, 10) : 0;
}

/* The kernel tells what a BPF map or program takes only through its descriptor. */
static void write_descriptors(struct writer *writer)
{
    DIR *folder = opendir("/proc/self/fdinfo");
    uint64_t count = 0;
    uint64_t bpf_bytes = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char text[1024];
        if (entry->d_name[0] == '.' || strtol(entry->d_name, NULL, 10) == dirfd(folder) ||
            file_read_text(dirfd(folder), entry->d_name, text, sizeof(text)) < 0)
            continue;
        count++;
        bpf_bytes += number_after(text, "\nmemlock:");
    }
    if (!folder)
        return;
    closedir(folder);
    single(writer, "process_open_fds", "Open descriptors", count, AS_IS);
    single(writer, "quartet_bpf_memory_bytes", "Kernel memory of BPF maps and programs", bpf_bytes, AS_IS);
}

static void write_process(struct writer *writer)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    uint64_t cpu_ns = (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_S +
                      (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * NS_PER_US;
    single(writer, "process_cpu_seconds_total", "User and system CPU time of this process", cpu_ns, NS_AS_SECONDS);
    char text[256];
    if (file_read_text(AT_FDCWD, "/proc/self/statm", text, sizeof(text)) > 0)
        single(writer, "process_resident_memory_bytes", "Resident memory of this process",
               number_after(text, " ") * (uint64_t)sysconf(_SC_PAGESIZE), AS_IS);
    write_descriptors(writer);
}

void metrics_write(FILE *out, struct profiler *profiler)
{
    struct writer writer = {.out = out};
    struct profiler_status status = profiler_status(profiler);
    write_profiler(&writer, &status, profiler_options(profiler));
    write_collectors(&writer, &status);
    write_cost(&writer, &status.cost);
    write_sinks(&writer, profiler_delivery(profiler));
    write_process(&writer);
}
