#include "profiler/manifest.h"

#include <jansson.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "model/sample_set.h"

/* Jansson's setters take over a value, and fail on a NULL value or object, so one flag can gather all failures. */
static void set(json_t *object, const char *key, json_t *value, bool *failed)
{
    *failed |= json_object_set_new(object, key, value) < 0;
}

static void set_number(json_t *object, const char *key, uint64_t number, bool *failed)
{
    set(object, key, json_integer((json_int_t)number), failed);
}

static void set_text(json_t *object, const char *key, const char *text, bool *failed)
{
    char *clean_key = text_clean_copy(key, SIZE_MAX);
    char *clean = text_clean_copy(text, SIZE_MAX);
    set(object, clean_key, json_string(clean), failed);
    free(clean);
    free(clean_key);
}

#define SET_COUNTER(name, help) set_number(object, #name, counters->name, failed);

static json_t *collector_json(const struct collector_counters *counters, bool *failed)
{
    json_t *object = json_object();
    COLLECTOR_COUNTERS(SET_COUNTER)
    json_t *reasons = json_object();
    for (int status = UNWIND_FIRST_FAILURE; status < UNWIND_STATUS_COUNT; status++) {
        if (counters->unwind_failures_by_reason[status])
            set_number(reasons, unwind_status_name(status), counters->unwind_failures_by_reason[status], failed);
    }
    set(object, "unwind_failures_by_reason", reasons, failed);
    return object;
}

static json_t *profiler_json(const struct profiler_counters *counters, bool *failed)
{
    json_t *object = json_object();
    PROFILER_COUNTERS(SET_COUNTER)
    return object;
}

int manifest_write(struct batch *batch, const struct closed_window *closed, const struct batch_settings *settings,
                   const struct profiler_counters *counters, struct error *error)
{
    bool failed = false;
    json_t *files = json_array();
    json_t *all_counters = json_object();
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (!closed->sets[kind])
            continue;
        failed |= json_array_append_new(files, json_string(profile_formats[kind].file_name)) < 0;
        set(all_counters, profile_formats[kind].name, collector_json(sample_set_counters(closed->sets[kind]), &failed),
            &failed);
    }
    set(all_counters, "profiler", profiler_json(counters, &failed), &failed);
    json_t *labels = json_object();
    for (size_t i = 0; i < settings->label_count; i++)
        set_text(labels, settings->labels[i].key, settings->labels[i].value, &failed);
    struct utsname host = {0};
    uname(&host);

    json_t *manifest = json_object();
    set_number(manifest, "format_version", BATCH_FORMAT_VERSION, &failed);
    set_number(manifest, "seq", batch->seq, &failed);
    set_number(manifest, "start_ns", batch->start_ns, &failed);
    set_number(manifest, "end_ns", batch->end_ns, &failed);
    set(manifest, "profiles", files, &failed);
    set_text(manifest, "quartet_version", QUARTET_VERSION, &failed);
    set_text(manifest, "engine", settings->engine_name, &failed);
    set_text(manifest, "hostname", host.nodename, &failed);
    set_number(manifest, "frequency_hz", closed->window.frequency_hz, &failed);
    if (settings->service_name)
        set_text(manifest, "service_name", settings->service_name, &failed);
    set(manifest, "labels", labels, &failed);
    set(manifest, "counters", all_counters, &failed);

    /* Into our own buffer, since the host program may have given Jansson another allocator. */
    size_t size = failed ? 0 : json_dumpb(manifest, NULL, 0, JSON_INDENT(1));
    char *text = size ? malloc(size + 1) : NULL;
    if (text) {
        failed = json_dumpb(manifest, text, size, JSON_INDENT(1)) != size;
        text[size] = '\n';
        batch->manifest = (struct blob){(uint8_t *)text, size + 1};
    }
    json_decref(manifest);
    return text && !failed ? 0 : error_no_memory(error);
}
