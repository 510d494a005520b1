/* Datadog's profile intake, through its Agent or directly. One request for each service and container. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "deliver/backend.h"

#define MAX_CONTAINER_ID_BYTES 128

static const struct view views[] = {
    {"cpu.pprof", PROFILE_CPU, .value_count = 2, .types = {{"cpu-samples", "count"}, {"cpu-time", "nanoseconds"}},
     .period_type = {"cpu-time", "nanoseconds"}},
    {"alloc.pprof", PROFILE_ALLOC, .value_count = 4, .is_optional = true,
     .types =
         {{"alloc-samples", "count"}, {"alloc-space", "bytes"}, {"inuse-objects", "count"}, {"inuse-space", "bytes"}}},
    {"touched.pprof", PROFILE_ALLOC, .first_value = ALLOC_VALUE_TOUCHED_PAGES, .value_count = 2, .is_optional = true,
     .types = {{"touched-pages", "count"}, {"touched-space", "bytes"}}},
    {"lock.pprof", PROFILE_LOCK, .value_count = 2,
     .types = {{"lock-acquire", "count"}, {"lock-acquire-wait", "nanoseconds"}}},
    /* Not wall-time, which includes the time on a CPU. */
    {"offcpu.pprof", PROFILE_OFFCPU, .value_count = 2,
     .types = {{"off-cpu-switches", "count"}, {"off-cpu-time", "nanoseconds"}}},
    {"tasks.pprof", PROFILE_OFFCPU, .first_value = OFFCPU_VALUE_TASK_WAIT, .value_count = 1, .is_optional = true,
     .types = {{"task-wait-time", "nanoseconds"}}},
};

static const struct label_rule labels[] = {
    {"pid", LABEL_ON_SAMPLES, "process_id"},
    {"tid", LABEL_ON_SAMPLES, "thread id"},
    {"comm", LABEL_ON_SAMPLES, "process_name"},
    {"span_id", LABEL_ON_SAMPLES_AS_NUMBER, "span id"},
    {"local_root_span_id", LABEL_ON_SAMPLES_AS_NUMBER, "local root span id"},
    {"service_name", LABEL_ON_SERIES, "service"},
    {"hostname", LABEL_ON_SERIES, "host"},
    {"namespace", LABEL_ON_SERIES, "kube_namespace"},
    {"pod", LABEL_ON_SERIES, "pod_name"},
    {"container", LABEL_ON_SERIES, "kube_container_name"},
    {NULL, LABEL_ON_SERIES, NULL},
};

static const struct series_rules rules = {
    .views = views,
    .view_count = ARRAY_LENGTH(views),
    .labels = labels,
    .series_attributes = LABEL_ON_SAMPLES,
    .other_attributes = LABEL_ON_SAMPLES,
    .packing = PACKING_ONE_SERIES,
    .max_request_bytes = 4 * MIB,
    .max_request_samples = 100000,
};

/* The list of tags has no escapes. */
static void write_tag_text(FILE *tags, const char *text, const char *separators)
{
    for (; *text; text++)
        fputc(strchr(separators, *text) ? '_' : *text, tags);
}

static json_t *make_tags(const struct payload *payload)
{
    char *text = NULL;
    size_t length;
    FILE *tags = open_memstream(&text, &length);
    if (!tags)
        return NULL;
    fprintf(tags, "language:native,profiler_version:%s,profile_seq:%" PRIu64, QUARTET_VERSION, payload->batch->seq);
    struct label series[SERIES_MAX_LABELS];
    for (size_t i = 0, count = piece_labels(&payload->pieces.items[0], series); i < count; i++) {
        fputc(',', tags);
        write_tag_text(tags, series[i].key, ",: ");
        fputc(':', tags);
        write_tag_text(tags, series[i].value, ", ");
    }
    json_t *json = fclose(tags) == 0 ? json_string(text) : NULL;
    free(text);
    return json;
}

/* NULL if there is none that a header can carry. */
static const char *container_of(const struct payload *payload)
{
    struct label series[SERIES_MAX_LABELS];
    const char *id = labels_find(series, piece_labels(&payload->pieces.items[0], series), "container_id");
    for (size_t i = 0; id && id[i]; i++) {
        if (i == MAX_CONTAINER_ID_BYTES || !(text_is_letter_or_digit(id[i]) || id[i] == '-'))
            return NULL;
    }
    return id;
}

static int post_profiles(const struct payload *payload, struct transport *transport, struct error *error)
{
    /* The Agent adds the tags of the container that these name. It prefers the second, and older ones know only the
     * first. Without them it takes the container of whoever is at its socket, which is Quartet's own. */
    char container[MAX_CONTAINER_ID_BYTES + 32];
    char entity[sizeof(container)];
    const char *id = container_of(payload);
    snprintf(container, sizeof(container), "Datadog-Container-ID: %s", id ?: "");
    snprintf(entity, sizeof(entity), "Datadog-Entity-ID: ci-%s", id ?: "");
    static const char version[] = "DD-EVP-ORIGIN-VERSION: " QUARTET_VERSION;
    const char *headers[] = {"DD-EVP-ORIGIN: quartet", version, id ? container : NULL, entity, NULL};
    struct http_part parts[1 + ARRAY_LENGTH(views)];
    json_t *attachments = json_array();
    for (size_t i = 0; i < payload->pieces.count; i++) {
        const struct piece *piece = &payload->pieces.items[i];
        const char *name = piece->view->name;
        parts[1 + i] =
            (struct http_part){name, name, "application/octet-stream", piece->profile.bytes, piece->profile.size};
        json_array_append_new(attachments, json_string(name));
    }
    bool complete = json_array_size(attachments) == payload->pieces.count;
    char start[BACKEND_TIME_BYTES];
    char end[BACKEND_TIME_BYTES];
    char *event = backend_json_text(json_pack("{sssssssssoso}", "version", "4", "family", "native", "start",
                                              backend_format_time(payload->batch->start_ns, start), "end",
                                              backend_format_time(payload->batch->end_ns, end), "attachments",
                                              attachments, "tags_profiler", make_tags(payload)));
    parts[0] = (struct http_part){"event", "event.json", "application/json", event, event ? strlen(event) : 0};
    struct post post = {.headers = headers, .parts = parts, .part_count = 1 + payload->pieces.count};
    int result = event && complete ? transport->send(transport, &post, error) : error_no_memory(error);
    free(event);
    return result;
}

const struct backend datadog_backend = {
    .name = "datadog",
    .route = "/profiling/v1/input",
    .api_key_route = "/api/v2/profile",
    .series = &rules,
    .post = post_profiles,
};
