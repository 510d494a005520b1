#include "report/filter.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool matches(const char *pattern, const char *text)
{
    return text && (strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0);
}

static bool matches_number(const char *pattern, int64_t number)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRId64, number);
    return matches(pattern, text);
}

bool filter_passes_thread(const struct report_query *query, const struct catalog *catalog, uint32_t number)
{
    const struct report_thread *thread = catalog_thread(catalog, number);
    const struct report_process *process = catalog_process(catalog, thread->key.process);
    bool listed = !query->pid_count;
    for (size_t i = 0; i < query->pid_count; i++)
        listed |= query->pids[i] == process->key.pid;
    return listed &&
           (!query->process || matches(query->process, catalog_text(catalog, process->key.comm)) ||
            matches(query->process, catalog_text(catalog, process->title))) &&
           (!query->thread || matches(query->thread, catalog_text(catalog, thread->name)) ||
            matches_number(query->thread, thread->key.tid));
}

bool filter_passes_stack(const struct report_query *query, const struct catalog *catalog, uint32_t stack)
{
    const uint32_t *frames = catalog_stack_frames(catalog, stack);
    for (size_t i = 0; query->function && i < catalog_stack_depth(catalog, stack); i++)
        if (matches(query->function, catalog_frame_name(catalog, frames[i])))
            return true;
    return !query->function;
}

static bool passes_label(const char *filter, const struct pprof *profile, const struct pprof_sample *sample,
                         const json_t *manifest)
{
    size_t key_length = strcspn(filter, "=");
    const char *pattern = filter + key_length + (filter[key_length] == '=');
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct pprof_label *label = &sample->labels[i];
        const char *key = pprof_string(profile, label->key);
        if (strncmp(key, filter, key_length) == 0 && !key[key_length])
            return label->text ? matches(pattern, pprof_string(profile, label->text))
                               : matches_number(pattern, label->number);
    }
    const json_t *value = json_object_getn(json_object_get(manifest, "labels"), filter, key_length);
    return matches(pattern, json_string_value(value ? value : json_object_getn(manifest, filter, key_length)));
}

bool filter_passes_labels(const struct report_query *query, const struct pprof *profile,
                          const struct pprof_sample *sample, const json_t *manifest)
{
    for (size_t i = 0; i < query->label_count; i++)
        if (!passes_label(query->labels[i], profile, sample, manifest))
            return false;
    return true;
}
