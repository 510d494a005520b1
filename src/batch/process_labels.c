#include "batch/process_labels.h"

#include "process/resource.h"

/* Pyroscope refuses a series with more than 30 labels, and adds some to these. */
#define MAX_LABELS_WITH_RESOURCE 19

void process_labels_visit(const struct process_identity *process, const struct batch_settings *settings,
                          void (*visit)(void *context, const char *key, const char *value), void *context)
{
    struct resource *resource = resource_of(process);
    resource_read_environment(resource);
    struct resource_attributes *sources[] = {resource_published(resource), resource_environment(resource)};

    const char *service_name = settings->service_name;
    for (size_t i = 0; !service_name && i < ARRAY_LENGTH(sources); i++)
        service_name = sources[i] ? sources[i]->service_name : NULL;
    if (service_name)
        visit(context, "service_name", service_name);
    for (size_t i = 0; i < settings->label_count; i++)
        visit(context, settings->labels[i].key, settings->labels[i].value);
    const struct placement *placement = process ? placement_named(process->placement) : NULL;
    if (placement && placement != process->placement && placement->service_name)
        visit(context, "service_name", placement->service_name);
    for (size_t i = 0; process && i < process->label_count; i++)
        visit(context, process->labels[i].key, process->labels[i].value);
    const label_list *placed = placement ? &placement->labels : &(label_list){0};
    for (size_t i = 0; i < placed->count; i++)
        visit(context, placed->items[i].key, placed->items[i].value);

    size_t used = MIN(settings->label_count + placed->count, MAX_LABELS_WITH_RESOURCE);
    size_t room = MIN(MAX_LABELS_WITH_RESOURCE - used, MAX_RESOURCE_LABELS);
    for (size_t source = 0; source < ARRAY_LENGTH(sources); source++) {
        for (size_t i = 0; sources[source] && i < sources[source]->labels.count && room; i++) {
            struct label label = sources[source]->labels.items[i];
            if (source && sources[0] && labels_find(sources[0]->labels.items, sources[0]->labels.count, label.key))
                continue;
            visit(context, label.key, label.value);
            room--;
        }
    }
    resource_attributes_release(sources[0]);
    resource_attributes_release(sources[1]);
}
