#include "deliver/otlp/labels.h"

#include <string.h>

#include "model/attribute.h"
#include "model/placement.h"

struct rule {
    uint32_t key;
    enum otlp_place place;
    enum otlp_form form;
    int rank; /* of two labels with one name, the higher stays */
    const char *name;
};

/* What Quartet measured outranks a label that is spelled as the standard name. What it chose does not. */
static const struct {
    const char *key;
    const char *name;
    enum otlp_place place;
    int rank;
} standard_names[] = {
    {"service_name", "service.name", OTLP_ON_RESOURCE, -1},
    {"hostname", "host.name", OTLP_ON_RESOURCE, -1},
    {"pid", "process.pid", OTLP_ON_RESOURCE, 1},
    {"comm", "process.executable.name", OTLP_ON_RESOURCE, 1},
    {"container_id", "container.id", OTLP_ON_RESOURCE, 1},
    {"namespace", "k8s.namespace.name", OTLP_ON_RESOURCE, 1},
    {"pod", "k8s.pod.name", OTLP_ON_RESOURCE, 1},
    {"container", "k8s.container.name", OTLP_ON_RESOURCE, 1},
    {"tid", "thread.id", OTLP_ON_SAMPLE, 1},
    {"thread_name", "thread.name", OTLP_ON_SAMPLE, 1},
    {"trace_id", "trace_id", OTLP_TRACE_ID, 1},
    {"span_id", "span_id", OTLP_SPAN_ID, 1},
};

static const struct label workload_names[] = {
    {"Deployment", "k8s.deployment.name"}, {"StatefulSet", "k8s.statefulset.name"}, {"DaemonSet", "k8s.daemonset.name"},
    {"ReplicaSet", "k8s.replicaset.name"}, {"CronJob", "k8s.cronjob.name"},         {"Job", "k8s.job.name"},
};

void otlp_labeller_init(struct otlp_labeller *labeller, const struct pprof *profile, const char *hostname,
                        const struct intern_table *program_keys)
{
    *labeller = (struct otlp_labeller){profile, hostname, program_keys, HASH_TABLE_OF(struct rule, key)};
}

void otlp_labeller_clear(struct otlp_labeller *labeller)
{
    hash_table_clear(&labeller->keys);
}

static enum otlp_form form_of(const struct attribute_format *format)
{
    if (format->flags & NAMES_REQUEST)
        return OTLP_AS_BYTES;
    return format->type == ATTRIBUTE_IS_STACK ? OTLP_AS_LIST : OTLP_AS_IT_IS;
}

static const struct rule *find_rule(struct otlp_labeller *labeller, uint32_t index)
{
    bool is_new;
    struct rule *rule = hash_table_insert(&labeller->keys, &index, &is_new);
    if (!rule || !is_new)
        return rule;
    const char *key = rule->name = pprof_string(labeller->profile, index);
    if (intern_table_find(labeller->program_keys, key, strlen(key)) != INTERN_NONE) {
        rule->place = OTLP_ON_SAMPLE;
        return rule;
    }
    enum attribute attribute = attribute_named(key, strlen(key));
    if (attribute != ATTRIBUTE_COUNT) {
        rule->place = OTLP_ON_SAMPLE;
        rule->form = form_of(&attribute_formats[attribute]);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(standard_names); i++) {
        if (strcmp(key, standard_names[i].key) == 0)
            *rule = (struct rule){index, standard_names[i].place, OTLP_AS_IT_IS, standard_names[i].rank,
                                  standard_names[i].name};
    }
    return rule;
}

struct sorting {
    struct otlp_label *labels;
    int ranks[OTLP_MAX_LABELS];
    size_t count;
};

static size_t find_label(const struct sorting *sorting, const char *name, enum otlp_place place)
{
    size_t at = 0;
    while (at < sorting->count && (sorting->labels[at].place != place || strcmp(sorting->labels[at].name, name) != 0))
        at++;
    return at;
}

static void add_label(struct sorting *sorting, struct otlp_label label, int rank)
{
    size_t at = find_label(sorting, label.name, label.place);
    if (at < sorting->count && sorting->ranks[at] >= rank)
        return;
    sorting->count += at == sorting->count;
    sorting->labels[at] = label;
    sorting->ranks[at] = rank;
}

/* One standard attribute says both, and backends limit the labels of a series. */
static void add_workload(struct sorting *sorting)
{
    size_t workload = find_label(sorting, "workload", OTLP_ON_RESOURCE);
    size_t kind = find_label(sorting, "workload_kind", OTLP_ON_RESOURCE);
    if (workload == sorting->count || kind == sorting->count || !sorting->labels[kind].text)
        return;
    struct otlp_label label = sorting->labels[workload];
    label.name = labels_find(workload_names, ARRAY_LENGTH(workload_names), sorting->labels[kind].text);
    if (!label.name)
        return;
    sorting->labels[workload].place = sorting->labels[kind].place = OTLP_NOWHERE;
    add_label(sorting, label, 1);
}

int otlp_labeller_sort(struct otlp_labeller *labeller, size_t sample_index, struct otlp_label labels[OTLP_MAX_LABELS],
                       struct error *error)
{
    enum {
        MAX_OWN_LABELS = OTLP_MAX_LABELS - 2 /* the workload and the host may be added */
    };
    struct pprof_sample sample = pprof_sample_at(labeller->profile, sample_index);
    if (sample.label_count > MAX_OWN_LABELS)
        return error_set(error, "a sample has more than %d labels", MAX_OWN_LABELS);
    struct sorting sorting = {.labels = labels};
    for (const struct pprof_label *own = sample.labels; own < sample.labels + sample.label_count; own++) {
        const struct rule *rule = find_rule(labeller, own->key);
        if (!rule)
            return error_no_memory(error);
        const char *text = own->text ? pprof_string(labeller->profile, own->text) : NULL;
        if (own->key && (text || own->number))
            add_label(&sorting, (struct otlp_label){rule->name, text, own->number, rule->place, rule->form},
                      rule->rank);
    }
    add_workload(&sorting);
    if (labeller->hostname[0])
        add_label(&sorting, (struct otlp_label){.name = "host.name", .text = labeller->hostname}, -1);
    return (int)sorting.count;
}
