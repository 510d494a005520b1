#include "serve/status_json.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"

json_t *status_json_text(const char *text)
{
    char *clean = text_clean_copy(text, strlen(text));
    json_t *string = json_string(clean);
    free(clean);
    return string;
}

static json_t *describe_profiles(unsigned profiles)
{
    json_t *names = json_array();
    for (int kind = 0; kind < PROFILE_COUNT; kind++)
        if (profiles & PROFILE_BIT(kind))
            json_array_append_new(names, json_string(profile_formats[kind].name));
    return names;
}

static void set_number(json_t *object, const char *name, uint64_t number)
{
    json_object_set_new(object, name, json_integer((json_int_t)number));
}

static json_t *describe_counters(const struct profiler_status *status)
{
#define SET_COUNTER(name, help) set_number(group, #name, counters->name);
    json_t *groups = json_object();
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        const struct collector_counters *counters = &status->collectors[kind];
        json_t *group = json_object();
        COLLECTOR_COUNTERS(SET_COUNTER)
        json_object_set_new(groups, profile_formats[kind].name, group);
    }
    const struct profiler_counters *counters = &status->counters;
    json_t *group = json_object();
    PROFILER_COUNTERS(SET_COUNTER)
    json_object_set_new(groups, "profiler", group);
    return groups;
}

static json_t *describe_sinks(struct delivery *delivery)
{
    json_t *sinks = json_array();
    for (size_t i = 0; i < delivery_sink_count(delivery); i++) {
        struct sink_status status = delivery_sink_status(delivery, i);
        json_t *sink = json_pack("{s:o}", "name", status_json_text(status.name));
        set_number(sink, "delivered", status.delivered);
        set_number(sink, "dropped", status.dropped);
        set_number(sink, "dropped_cpu_samples", status.dropped_cpu_samples);
        set_number(sink, "failed_attempts", status.failed_attempts);
        set_number(sink, "queued", status.queued);
        set_number(sink, "spooled", status.spooled);
        json_object_set_new(sink, "last_error", *status.last_error ? status_json_text(status.last_error) : json_null());
        json_array_append_new(sinks, sink);
    }
    return sinks;
}

json_t *status_json(struct profiler *profiler)
{
    static const char *const states[] = {
        [PROFILER_STARTING] = "starting", [PROFILER_RUNNING] = "running", [PROFILER_ENDED] = "ended"};
    struct profiler_status status = profiler_status(profiler);
    bool is_enabled = status.settings.enabled;
    json_t *object = json_pack("{s:s, s:i, s:s, s:s, s:b}", "version", QUARTET_VERSION, "pid", getpid(), "engine",
                               status.engine_name, "state", states[status.state], "enabled", is_enabled);
    json_object_set_new(object, "profiles", describe_profiles(status.profiles));
    json_object_set_new(object, "enabled_profiles", describe_profiles(status.settings.enabled));
    json_object_set_new(object, "failed_profiles", describe_profiles(status.failed));
    set_number(object, "frequency_hz", status.settings.frequency_hz);
    set_number(object, "period_ns", status.settings.period_ns);
    set_number(object, "start_ns", status.start_wall_ns);
    set_number(object, "window_start_ns", status.window_start_wall_ns);
    set_number(object, "next_seq", status.next_seq);
    set_number(object, "batches", status.batches);
    set_number(object, "restarts", status.restarts);
    set_number(object, "processes_skipped", status.processes_skipped);
    json_object_set_new(object, "counters", describe_counters(&status));
    json_object_set_new(object, "sinks", describe_sinks(profiler_delivery(profiler)));
    return object;
}
