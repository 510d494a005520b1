#include "batch/manifest.h"

#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "batch/coverage_list.h"
#include "batch/json_fields.h"
#include "batch/memory_list.h"
#include "batch/program_labels.h"
#include "batch/quota_list.h"
#include "batch/stall_lists.h"
#include "engine/engine_gaps.h"

#define MOSTLY_HOOKED 0.99
#define MANIFEST_FORMAT (JSON_INDENT(1) | JSON_REAL_PRECISION(4))
#define SET_COUNTER(name, help) json_number_field(object, #name, counters->name, failed);

static json_t *collector_json(const struct collector_counters *counters, bool *failed)
{
    json_t *object = json_object();
    COLLECTOR_COUNTERS(SET_COUNTER)
    json_t *reasons = json_object();
    for (int status = UNWIND_FIRST_FAILURE; status < UNWIND_STATUS_COUNT; status++) {
        if (counters->unwind_failures_by_reason[status])
            json_number_field(reasons, unwind_status_name(status), counters->unwind_failures_by_reason[status], failed);
    }
    json_field(object, "unwind_failures_by_reason", reasons, failed);
    return object;
}

static json_t *profiler_json(const struct profiler_counters *counters, bool *failed)
{
    json_t *object = json_object();
    PROFILER_COUNTERS(SET_COUNTER)
    return object;
}

static void share_field(json_t *object, const char *key, double share, bool *failed)
{
    json_field(object, key, json_real(share), failed);
}

static json_t *cost_json(const struct cost *cost, bool *failed)
{
    json_t *object = json_object();
    json_number_field(object, "cpu_ns", cost_total_ns(cost), failed);
    json_number_field(object, "threads_ns", cost->threads_ns, failed);
    json_number_field(object, "child_ns", cost->child_ns, failed);
    share_field(object, "node_share", cost->node_share, failed);
    if (cost->limit > 0)
        share_field(object, "limit", cost->limit, failed);
    json_t *rates = json_object();
    for (int part = 0; part < COST_PART_COUNT; part++)
        share_field(rates, cost_part_rate_name(part), cost->rates.of[part], failed);
    json_field(object, "rates", rates, failed);
    json_number_field(object, "bpf_ns", cost->bpf_ns, failed);
    json_number_field(object, "hooks_ns", cost->hooks_ns, failed);
    json_number_field(object, "targets_ns", cost->bpf_ns + cost->hooks_ns, failed);
    share_field(object, "worst_target_share", cost->worst_target_share, failed);
    return object;
}

static void add_gaps_of_names(struct coverage *coverage, const struct sample_set *set)
{
    const struct code_source *last = NULL;
    for (uint32_t i = 0; i < sample_set_frame_count(set); i++) {
        const struct code_source *source = sample_set_frame(set, i).source;
        const struct coverage_gap *gap = source && source != last ? source->symbols_gap : NULL;
        if (gap)
            coverage_add(coverage, NULL, gap);
        last = source;
    }
}

static json_t *coverage_json(const struct closed_window *closed, const struct batch_settings *settings, bool *failed)
{
    struct coverage coverage = {0};
    unsigned profiles = 0;
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (!closed->sets[kind])
            continue;
        profiles |= PROFILE_BIT(kind);
        coverage_merge(&coverage, sample_set_coverage(closed->sets[kind]));
        add_gaps_of_names(&coverage, closed->sets[kind]);
    }
    /* Writing the profiles gives up stacks too. */
    if (memory_guard_is_shedding(settings->memory_guard))
        coverage_add(&coverage, NULL, &engine_gap_memory_pressure);
    if (closed->cost.rates.of[COST_SWITCHES] < MOSTLY_HOOKED)
        coverage_add(&coverage, NULL, &engine_gap_resting_hooks);
    program_labels_add_gap(settings->program_labels, &coverage);
    json_t *list = coverage_list_json(&coverage, profiles, failed);
    coverage_clear(&coverage);
    return list;
}

int manifest_write(struct batch *batch, const struct closed_window *closed, struct wait_classifier *classifier,
                   const struct profiler_counters *counters, struct error *error)
{
    const struct batch_settings *settings = classifier->settings;
    bool failed = false;
    json_t *files = json_array();
    json_t *all_counters = json_object();
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (!closed->sets[kind])
            continue;
        json_append(files, json_string(profile_formats[kind].file_name), &failed);
        json_field(all_counters, profile_formats[kind].name,
                   collector_json(sample_set_counters(closed->sets[kind]), &failed), &failed);
    }
    json_field(all_counters, "profiler", profiler_json(counters, &failed), &failed);
    json_t *labels = json_object();
    for (size_t i = 0; i < settings->label_count; i++)
        json_text_field(labels, settings->labels[i].key, settings->labels[i].value, &failed);
    struct utsname host = {0};
    uname(&host);
    /* In a pod, the kernel's is the pod's own name, and the agent's next pod would pass for another machine. */
    const char *hostname = labels_find(settings->labels, settings->label_count, "hostname") ?: host.nodename;

    json_t *manifest = json_object();
    json_number_field(manifest, "format_version", BATCH_FORMAT_VERSION, &failed);
    json_number_field(manifest, "seq", batch->seq, &failed);
    json_number_field(manifest, "start_ns", batch->start_ns, &failed);
    json_number_field(manifest, "end_ns", batch->end_ns, &failed);
    json_field(manifest, "profiles", files, &failed);
    json_text_field(manifest, "quartet_version", QUARTET_VERSION, &failed);
    json_text_field(manifest, "engine", settings->engine_name, &failed);
    json_text_field(manifest, "hostname", hostname, &failed);
    json_number_field(manifest, "cpu_count", (uint64_t)get_nprocs(), &failed);
    json_number_field(manifest, "frequency_hz", closed->window.frequency_hz, &failed);
    if (settings->service_name)
        json_text_field(manifest, "service_name", settings->service_name, &failed);
    json_field(manifest, "labels", labels, &failed);
    json_field(manifest, "has_idle_labels", json_true(), &failed);
    if (settings->has_command && closed->window.ended_by_exit)
        json_field(manifest, "ends_command", json_true(), &failed);
    json_field(manifest, "counters", all_counters, &failed);
    json_field(manifest, "cost", cost_json(&closed->cost, &failed), &failed);
    json_field(manifest, "cpu_quotas", quota_list_json(closed, settings, &failed), &failed); /* adds to the coverage */
    json_field(manifest, "coverage", coverage_json(closed, settings, &failed), &failed);
    json_field(manifest, "memory", memory_list_json(closed, &failed), &failed);
    stall_lists_add(manifest, closed, classifier, &failed);
    json_field(manifest, "program_labels", program_labels_json(settings->program_labels, &failed), &failed);

    /* Into our own buffer, since the host program may have given Jansson another allocator. */
    size_t size = failed ? 0 : json_dumpb(manifest, NULL, 0, MANIFEST_FORMAT);
    char *text = size ? malloc(size + 1) : NULL;
    if (text) {
        failed = json_dumpb(manifest, text, size, MANIFEST_FORMAT) != size;
        text[size] = '\n';
        batch->manifest = (struct blob){(uint8_t *)text, size + 1};
    }
    json_decref(manifest);
    return text && !failed ? 0 : error_no_memory(error);
}
