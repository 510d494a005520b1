#include "report/reading/merge.h"

#include <string.h>

#include "pprof/copy.h"
#include "pprof/encode.h"

/* Interned as bytes: this, the labels, then the location ids. */
struct sample_head {
    uint32_t label_count;
    uint32_t in_base;
};

struct merged_value {
    struct {
        uint32_t sample;
        uint32_t type;
    } key;
    uint32_t window;
    int64_t value;
};

struct merge {
    struct pprof *tables; /* strings and locations; no samples */
    struct pprof_copier *copier;
    size_t value_count; /* of the open profile */
    struct intern_table samples;
    struct hash_table values;
    ARRAY_OF(uint64_t) scratch;
    struct {
        uint32_t type, unit;
        int64_t length;
        bool is_set, is_mixed;
    } period;
};

struct merge *merge_new(void)
{
    struct merge *merge = calloc(1, sizeof(*merge));
    if (!merge || !(merge->tables = pprof_new(&(struct pprof_header){0}))) {
        free(merge);
        return NULL;
    }
    merge->values = HASH_TABLE_OF(struct merged_value, key);
    return merge;
}

void merge_free(struct merge *merge)
{
    if (!merge)
        return;
    pprof_copier_free(merge->copier);
    pprof_free(merge->tables);
    intern_table_clear(&merge->samples);
    hash_table_clear(&merge->values);
    array_clear(&merge->scratch);
    free(merge);
}

int merge_open_profile(struct merge *merge, const struct pprof *profile, struct error *error)
{
    const struct pprof_header *header = pprof_get_header(profile);
    uint32_t type = pprof_add_string(merge->tables, header->period_type.type);
    uint32_t unit = pprof_add_string(merge->tables, header->period_type.unit);
    merge->period.is_mixed |= merge->period.is_set && (type != merge->period.type || unit != merge->period.unit);
    merge->period.is_set = true;
    merge->period.type = type;
    merge->period.unit = unit;
    merge->period.length = MAX(merge->period.length, header->period);

    merge->value_count = header->sample_type_count;
    pprof_copier_free(merge->copier);
    if (!(merge->copier = pprof_copier_new(merge->tables, profile)))
        return error_no_memory(error);
    /* The first mapping is the main program's. */
    if (pprof_mapping_count(profile) && !pprof_mapping_count(merge->tables))
        pprof_copy_mapping(merge->copier, 1);
    return 0;
}

/* Makes a label of a folded thread that of its pool. False for one that names threads or processes, which come and go.
 */
static bool fold_label(struct merge *merge, const struct catalog *catalog, const struct report_thread *thread,
                       struct pprof_label *label)
{
    const char *key = pprof_string(merge->tables, label->key);
    switch (attribute_named(key, strlen(key))) {
    case ATTRIBUTE_THREAD_NAME:
        label->text = pprof_add_string(merge->tables, catalog_text(catalog, thread->name));
        return true;
    case ATTRIBUTE_PID:
        return catalog_process(catalog, thread->key.process)->key.pid != FOLDED_ID;
    case ATTRIBUTE_TID:
    case ATTRIBUTE_HOLDER_PID:
    case ATTRIBUTE_WAKER_PID:
    case ATTRIBUTE_WAIT_CHAIN:
        return false;
    default:
        return true;
    }
}

static size_t sample_bytes(size_t label_count, size_t depth)
{
    return sizeof(struct sample_head) + label_count * sizeof(struct pprof_label) + depth * sizeof(uint32_t);
}

static uint32_t intern_sample(struct merge *merge, const struct recording *recording, const struct pprof_sample *sample,
                              const struct report_thread *thread)
{
    if (!array_reserve(&merge->scratch, sample_bytes(sample->label_count, sample->depth) / sizeof(uint64_t) + 1))
        return INTERN_NONE;
    struct sample_head *head = (struct sample_head *)merge->scratch.items;
    *head = (struct sample_head){.in_base = recording->is_base};
    struct pprof_label *labels = (struct pprof_label *)(head + 1);
    for (size_t i = 0; i < sample->label_count; i++) {
        struct pprof_label *label = &labels[head->label_count];
        label->key = pprof_copy_string(merge->copier, sample->labels[i].key);
        label->text = 0;
        label->number = sample->labels[i].number;
        if (thread->key.tid == FOLDED_ID && !fold_label(merge, recording->catalog, thread, label))
            continue;
        label->text = label->text ?: pprof_copy_string(merge->copier, sample->labels[i].text);
        head->label_count++;
    }
    uint32_t *location_ids = (uint32_t *)(labels + head->label_count);
    for (size_t i = 0; i < sample->depth; i++)
        location_ids[i] = pprof_copy_location(merge->copier, sample->location_ids[i]);
    return intern_table_add(&merge->samples, head, sample_bytes(head->label_count, sample->depth));
}

int merge_add(struct merge *merge, const struct recording *recording, const struct pprof_sample *sample,
              uint32_t thread, const uint32_t *types, struct error *error)
{
    struct merged_value wanted = {
        .key.sample = intern_sample(merge, recording, sample, catalog_thread(recording->catalog, thread))};
    if (wanted.key.sample == INTERN_NONE || pprof_has_failed(merge->tables))
        return error_no_memory(error);
    for (size_t i = 0; i < merge->value_count; i++) {
        if ((wanted.key.type = types[i]) == NO_TYPE || !sample->values[i])
            continue;
        struct merged_value *merged = hash_table_insert(&merge->values, &wanted.key, NULL);
        if (!merged)
            return error_no_memory(error);
        if (recording->catalog->types[types[i]].is_gauge && merged->window != recording_window(recording))
            merged->value = 0;
        merged->window = recording_window(recording);
        merged->value += sample->values[i];
    }
    return 0;
}

struct output {
    const struct recording *recording;
    const struct recording *base;
    uint32_t types[CATALOG_MAX_TYPES];
    size_t type_count;
    struct pprof *profile;
    struct pprof_copier *copier;
    struct pprof_label base_label;
    ARRAY_OF(struct pprof_label) labels;
};

static struct pprof *new_profile(const struct merge *merge, struct output *output)
{
    const struct recording *recording = output->recording;
    const struct catalog *catalog = recording->catalog;
    struct value_type types[CATALOG_MAX_TYPES];
    struct pprof_header header = {
        .sample_types = types,
        .time_ns = recording->windows.items[0].start_ns,
        .duration_ns = recording_duration_ns(recording),
    };
    for (uint32_t type = 0; type < catalog->type_count; type++) {
        if (!recording->types[type].window_count)
            continue;
        if (type == recording->default_type)
            header.default_sample_type = output->type_count;
        types[output->type_count] = (struct value_type){catalog_text(catalog, catalog->types[type].name),
                                                        catalog_text(catalog, catalog->types[type].unit)};
        output->types[output->type_count++] = type;
    }
    header.sample_type_count = output->type_count;
    if (!merge->period.is_mixed) {
        header.period_type = (struct value_type){pprof_string(merge->tables, merge->period.type),
                                                 pprof_string(merge->tables, merge->period.unit)};
        header.period = merge->period.length;
    }
    return pprof_new(&header);
}

static bool write_sample(const struct merge *merge, struct output *output, uint32_t number)
{
    const struct sample_head *head = intern_table_at(&merge->samples, number);
    const struct recording *source = head->in_base ? output->base : output->recording;
    int64_t values[CATALOG_MAX_TYPES] = {0};
    bool has_value = false;
    for (size_t i = 0; i < output->type_count; i++) {
        uint32_t type = output->types[i];
        const struct merged_value *merged = hash_table_find(&merge->values, (uint32_t[]){number, type});
        if (!merged || (source->catalog->types[type].is_gauge && merged->window != source->types[type].last_window))
            continue;
        values[i] = head->in_base
                        ? -recording_scale_value(merged->value, recording_base_scale(output->recording, source, type))
                        : merged->value;
        has_value |= values[i] != 0;
    }
    if (!has_value)
        return true;

    const struct pprof_label *labels = (const struct pprof_label *)(head + 1);
    size_t label_bytes = head->label_count * sizeof(*labels);
    if (!array_reserve(&output->labels, (size_t)head->label_count + 1) || !output->labels.items)
        return false;
    memcpy(output->labels.items, labels, label_bytes);
    output->labels.items[head->label_count] = output->base_label;
    size_t depth = (intern_table_size(&merge->samples, number) - sizeof(*head) - label_bytes) / sizeof(uint32_t);
    pprof_copy_sample(output->copier,
                      &(struct pprof_sample){(const uint32_t *)(labels + head->label_count), depth, values,
                                             output->labels.items, head->label_count + head->in_base});
    return true;
}

int merge_encode(const struct merge *merge, const struct recording *recording, const struct recording *base,
                 struct blob *gzipped, struct error *error)
{
    struct output output = {.recording = recording, .base = base};
    output.base_label.key = pprof_add_string(merge->tables, "pprof::base");
    output.base_label.text = pprof_add_string(merge->tables, "true");
    bool ok = !pprof_has_failed(merge->tables) && (output.profile = new_profile(merge, &output)) &&
              (output.copier = pprof_copier_new(output.profile, merge->tables));
    if (ok && pprof_mapping_count(merge->tables))
        pprof_copy_mapping(output.copier, 1);
    for (uint32_t number = 0; ok && number < intern_table_count(&merge->samples); number++)
        ok = write_sample(merge, &output, number);
    int result = ok ? pprof_encode(output.profile, gzipped, error) : error_no_memory(error);
    pprof_copier_free(output.copier);
    pprof_free(output.profile);
    array_clear(&output.labels);
    return result;
}
