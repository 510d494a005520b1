/* A profile repeats its locations and label sets in many samples, so each is translated once. */
#include "report/reading/ingest.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "pprof/decode.h"
#include "report/reading/admission.h"
#include "report/reading/filter.h"
#include "report/reading/manifest.h"
#include "report/reading/timed_values.h"
#include "report/recording/idleness.h"

#define UNSEEN UINT32_MAX
/* Deep stacks of deeply inlined locations would let a small file fill the memory. */
#define MAX_FRAMES (128 * MIB)
#define LARGE_SAMPLE_SHARE 0.02 /* of its profile */

struct label_set {
    uint32_t number; /* of the context, or UNSEEN */
    unsigned misses; /* the filters that reject it, once it is seen */
    bool is_page_faults;
    bool is_parsed;
    struct report_context context;
};

struct frame_run {
    size_t first;
    size_t count; /* 0 until translated */
};

struct ingest {
    struct recording *recording;
    struct catalog *catalog;
    const struct report_query *query;
    const json_t *manifest;
    const struct pprof *profile;
    const struct sample_slices *slices; /* or NULL */
    enum profile_kind kind;
    int64_t window_start_ns;
    uint32_t host;
    uint32_t types[PPROF_MAX_SAMPLE_TYPES];    /* NO_TYPE for one that the query leaves out */
    int event_columns[PPROF_MAX_SAMPLE_TYPES]; /* of the count behind each type's value, or -1 */
    double totals[PPROF_MAX_SAMPLE_TYPES];
    uint32_t *texts;
    struct label_set *label_sets;
    struct frame_run *locations;
    ARRAY_OF(uint32_t) location_frames;
    ARRAY_OF(uint32_t) stack;
    size_t frame_count;
};

static struct timed_sample timed_sample_at(const struct ingest *ingest, size_t index)
{
    return (struct timed_sample){ingest->slices, ingest->kind, pprof_get_header(ingest->profile), index,
                                 pprof_sample_at(ingest->profile, index).values};
}

/* False if a range leaves nothing of it. Surveys go by the whole window: in 300 ms a stuck thread looks idle. */
static bool read_sample(const struct ingest *ingest, size_t index, int64_t cut_values[PROFILE_MAX_VALUES],
                        struct pprof_sample *sample)
{
    *sample = pprof_sample_at(ingest->profile, index);
    if (!ingest->slices || !sample_slices_are_cut(ingest->slices))
        return true;
    struct timed_sample timed = timed_sample_at(ingest, index);
    sample->values = cut_values;
    return timed_values_cut(&timed, cut_values);
}

static void sum_values(struct ingest *ingest)
{
    for (size_t index = 0; index < pprof_sample_count(ingest->profile); index++) {
        int64_t cut_values[PROFILE_MAX_VALUES];
        struct pprof_sample sample;
        read_sample(ingest, index, cut_values, &sample);
        for (size_t i = 0; i < pprof_get_header(ingest->profile)->sample_type_count; i++)
            ingest->totals[i] += (double)sample.values[i];
    }
}

static uint32_t translate_text(struct ingest *ingest, uint32_t index)
{
    if (index && !ingest->texts[index])
        ingest->texts[index] = catalog_add_text(ingest->catalog, pprof_string(ingest->profile, index));
    return ingest->texts[index];
}

static int translate_type(struct ingest *ingest, const struct value_type *type, uint32_t *number, struct error *error)
{
    struct catalog *catalog = ingest->catalog;
    *number = catalog_find_type(catalog, type->type);
    if (*number == NO_TYPE) {
        if (catalog->type_count == CATALOG_MAX_TYPES)
            return error_set(error, "the inputs have more than %d sample types", CATALOG_MAX_TYPES);
        *number = catalog->type_count++;
        catalog->types[*number] =
            (struct report_type){catalog_add_text(catalog, type->type),  catalog_add_text(catalog, type->unit),
                                 text_starts_with(type->type, "inuse_"), text_starts_with(type->type, "touched_"),
                                 strcmp(type->type, "task_wait") == 0,   strcmp(type->type, "inuse_space") == 0};
    }
    return catalog->failed ? 0 : admission_check_unit(catalog, *number, type, error);
}

static int find_event_column(const struct pprof *profile, const char *type)
{
    static const char *const pairs[][2] = {{"cpu", "samples"}, {"off_cpu", "switches"}, {"delay", "contentions"}};
    for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++)
        if (strcmp(type, pairs[i][0]) == 0)
            return pprof_find_sample_type(profile, pairs[i][1]);
    return -1;
}

static int translate_types(struct ingest *ingest, struct error *error)
{
    const struct pprof_header *header = pprof_get_header(ingest->profile);
    for (size_t i = 0; i < header->sample_type_count; i++) {
        if (translate_type(ingest, &header->sample_types[i], &ingest->types[i], error))
            return -1;
        if (ingest->query->type && strcmp(ingest->query->type, header->sample_types[i].type) != 0) {
            ingest->types[i] = NO_TYPE;
            continue;
        }
        ingest->event_columns[i] = find_event_column(ingest->profile, header->sample_types[i].type);
        recording_note_type(ingest->recording, ingest->types[i]);
        if (ingest->recording->default_type == NO_TYPE && (i == header->default_sample_type || ingest->query->type))
            ingest->recording->default_type = ingest->types[i];
    }
    return 0;
}

static uint32_t translate_attribute(struct ingest *ingest, enum attribute attribute, const struct pprof_label *label)
{
    if (label->text || !label->number || attribute_formats[attribute].type != ATTRIBUTE_IS_NUMBER)
        return translate_text(ingest, label->text);
    char digits[24];
    snprintf(digits, sizeof(digits), "%" PRId64, label->number);
    return catalog_add_text(ingest->catalog, digits);
}

static void parse_attributes(struct ingest *ingest, const struct pprof_sample *sample, struct report_context *context)
{
    /* These name other processes, which come and go too. */
    bool drops_pids = catalog_thread(ingest->catalog, context->thread)->key.tid == FOLDED_ID ||
                      !detail_has_room(&ingest->recording->detail, ingest->recording->series.count, DETAIL_LARGE);
    for (size_t i = 0; i < sample->label_count; i++) {
        const char *key = pprof_string(ingest->profile, sample->labels[i].key);
        enum attribute attribute = attribute_named(key, strlen(key));
        if (attribute != ATTRIBUTE_COUNT && attribute_formats[attribute].flags & KEPT_BY_REPORT &&
            !(drops_pids && (attribute == ATTRIBUTE_WAIT_CHAIN || attribute == ATTRIBUTE_HOLDER_PID)))
            context->attributes[attribute] = translate_attribute(ingest, attribute, &sample->labels[i]);
    }
}

static void parse_labels(struct ingest *ingest, const struct pprof_sample *sample, struct label_set *labels)
{
    struct report_context *context = &labels->context;
    struct report_process_key process = {.pid = NO_ID, .host = ingest->host};
    struct report_thread_key thread = {.tid = NO_ID, .in_base = ingest->recording->is_base};
    const char *thread_name = NULL;
    *context = (struct report_context){.wait = NO_WAIT, .is_judged = manifest_has_idle_labels(ingest->manifest)};
    for (size_t i = 0; i < sample->label_count; i++) {
        const struct pprof_label *label = &sample->labels[i];
        const char *key = pprof_string(ingest->profile, label->key);
        enum attribute attribute = attribute_named(key, strlen(key));
        if (attribute == ATTRIBUTE_PID && !label->text)
            process.pid = label->number;
        else if (attribute == ATTRIBUTE_TID && !label->text)
            thread.tid = label->number;
        else if (attribute == ATTRIBUTE_THREAD_NAME)
            thread_name = pprof_string(ingest->profile, label->text);
        else if (attribute == ATTRIBUTE_WAIT)
            context->wait = catalog_wait_kind(pprof_string(ingest->profile, label->text));
        else if (attribute == ATTRIBUTE_SOURCE)
            labels->is_page_faults = strcmp(pprof_string(ingest->profile, label->text), "pagefault") == 0;
        else if (strcmp(key, "comm") == 0)
            process.comm = translate_text(ingest, label->text);
    }
    thread.process = catalog_add_process(ingest->catalog, &process);
    context->thread = catalog_add_thread(ingest->catalog, thread, thread_name);
    parse_attributes(ingest, sample, context);
}

/* Goes over all profiles of an input before any is added, since one profile alone cannot tell that a thread slept. */
static void survey_threads(struct ingest *ingest)
{
    int samples = pprof_find_sample_type(ingest->profile, "samples"),
        switches = pprof_find_sample_type(ingest->profile, "switches");
    int cpu = pprof_find_sample_type(ingest->profile, "cpu"),
        off_cpu = pprof_find_sample_type(ingest->profile, "off_cpu");
    for (size_t i = 0; i < pprof_sample_count(ingest->profile); i++) {
        struct pprof_sample sample = pprof_sample_at(ingest->profile, i);
        struct label_set *labels = &ingest->label_sets[pprof_sample_label_set(ingest->profile, i)];
        if (!labels->is_parsed) {
            *labels = (struct label_set){.number = UNSEEN, .is_parsed = true};
            parse_labels(ingest, &sample, labels);
        }
        struct report_thread *thread = catalog_thread(ingest->catalog, labels->context.thread);
        if ((samples >= 0 && sample.values[samples]) || (cpu >= 0 && sample.values[cpu]) ||
            (switches >= 0 && sample.values[switches]))
            thread->last_window_run = recording_window(ingest->recording) + 1;
        if (samples >= 0)
            thread->cpu_samples += (double)sample.values[samples];
        if (cpu >= 0)
            thread->running_ns += (double)sample.values[cpu];
        if (switches >= 0 && off_cpu >= 0 && labels->context.wait != NO_WAIT) {
            thread->switches[labels->context.wait] += (double)sample.values[switches];
            thread->wait_ns[labels->context.wait] += (double)sample.values[off_cpu];
            double idle_ns = labels->context.attributes[ATTRIBUTE_IDLE] ? (double)sample.values[off_cpu] : 0;
            thread->awaits_peer |= idleness_awaits_peer(&labels->context);
            thread->idle_ns += idle_ns;
            thread->parked_ns += wait_is_for_descriptor(labels->context.wait) ? 0 : idle_ns;
        }
    }
}

static bool is_dormant(const struct ingest *ingest, const struct report_context *context)
{
    return context->wait != NO_WAIT && catalog_thread(ingest->catalog, context->thread)->key.tid != FOLDED_ID &&
           catalog_thread(ingest->catalog, context->thread)->last_window_run <= recording_window(ingest->recording);
}

static void survey_dormancy(struct ingest *ingest)
{
    int off_cpu = pprof_find_sample_type(ingest->profile, "off_cpu");
    for (size_t i = 0; off_cpu >= 0 && i < pprof_sample_count(ingest->profile); i++) {
        const struct report_context *context = &ingest->label_sets[pprof_sample_label_set(ingest->profile, i)].context;
        if (is_dormant(ingest, context))
            catalog_thread(ingest->catalog, context->thread)->dormant_ns +=
                (double)pprof_sample_at(ingest->profile, i).values[off_cpu];
    }
}

static const struct label_set *translate_labels(struct ingest *ingest, size_t index, const struct pprof_sample *sample)
{
    struct label_set *labels = &ingest->label_sets[pprof_sample_label_set(ingest->profile, index)];
    if (labels->number != UNSEEN)
        return labels;
    struct report_context *context = &labels->context;
    labels->misses = filter_thread_misses(ingest->query, ingest->catalog, context->thread) |
                     filter_label_misses(ingest->query, ingest->profile, sample, ingest->manifest);
    context->dormant = is_dormant(ingest, context);
    labels->number = labels->misses ? 0 : catalog_add_context(ingest->catalog, context);
    return labels;
}

static void note_selected(struct ingest *ingest, const struct label_set *labels)
{
    struct catalog *catalog = ingest->catalog;
    struct report_thread *thread = catalog_thread(catalog, labels->context.thread);
    struct report_process *process = catalog_process(catalog, thread->key.process);
    ingest->recording->has_match = true;
    ingest->recording->selected_in = process->selected_in = thread->selected_in = catalog->input_number;
    if (labels->is_page_faults && process->faulted_in != catalog->input_number) {
        process->faulted_in = catalog->input_number;
        catalog->failed |= !array_push(&ingest->recording->faulting_processes, thread->key.process);
    }
}

static uint32_t name_address(struct ingest *ingest, const struct pprof_mapping *mapping, uint64_t address)
{
    char name[320];
    if (mapping->file_name)
        snprintf(name, sizeof(name), "%.256s+0x%" PRIx64,
                 text_base_name(pprof_string(ingest->profile, mapping->file_name)),
                 address - mapping->start + mapping->file_offset);
    else
        snprintf(name, sizeof(name), "0x%" PRIx64, address);
    return catalog_add_text(ingest->catalog, name);
}

static bool translate_location(struct ingest *ingest, uint32_t id)
{
    static const struct pprof_mapping no_mapping;
    struct pprof_location location = pprof_location_at(ingest->profile, id);
    const struct pprof_mapping *mapping =
        location.mapping_id ? pprof_mapping_at(ingest->profile, location.mapping_id) : &no_mapping;
    ingest->locations[id] = (struct frame_run){ingest->location_frames.count, MAX(location.line_count, 1)};
    for (size_t i = 0; i < ingest->locations[id].count; i++) {
        struct report_frame_key key = {.module = translate_text(ingest, mapping->file_name)};
        if (location.line_count) {
            const struct pprof_function *function = pprof_function_at(ingest->profile, location.lines[i].function_id);
            key.name = translate_text(ingest, function->name ? function->name : function->system_name);
            key.file = translate_text(ingest, function->file_name);
            key.line = location.lines[i].line;
            key.is_inlined = i + 1 < location.line_count;
        }
        if (!key.name)
            key.name = name_address(ingest, mapping, location.address);
        if (!array_push(&ingest->location_frames, catalog_add_frame(ingest->catalog, &key)))
            return false;
    }
    return true;
}

static int translate_stack(struct ingest *ingest, const struct pprof_sample *sample, struct error *error)
{
    ingest->stack.count = 0;
    for (size_t i = 0; i < sample->depth; i++) {
        const struct frame_run *run = &ingest->locations[sample->location_ids[i]];
        if ((!run->count && !translate_location(ingest, sample->location_ids[i])) ||
            !array_reserve(&ingest->stack, ingest->stack.count + run->count))
            return error_no_memory(error);
        if ((ingest->frame_count += run->count) > MAX_FRAMES)
            return error_set(error, "its stacks have more than %llu frames", MAX_FRAMES);
        for (size_t frame = 0; frame < run->count; frame++)
            ingest->stack.items[ingest->stack.count++] = ingest->location_frames.items[run->first + frame];
    }
    return 0;
}

/* Whether the sample has its series already, or is worth new ones. */
static bool keeps_stack(const struct ingest *ingest, uint32_t context, const int64_t *values)
{
    const struct recording *recording = ingest->recording;
    if (recording->detail.keeps_stacks || detail_has_room(&recording->detail, recording->series.count, DETAIL_SMALL))
        return true;
    struct series_key key = {.context = context};
    key.stack =
        intern_table_find(&ingest->catalog->stack_frames, ingest->stack.items, ingest->stack.count * sizeof(uint32_t));
    for (size_t i = 0; i < pprof_get_header(ingest->profile)->sample_type_count; i++) {
        if ((key.type = ingest->types[i]) == NO_TYPE || !values[i])
            continue;
        bool is_large = (double)values[i] >= LARGE_SAMPLE_SHARE * ingest->totals[i] ||
                        ingest->catalog->types[key.type].is_task_wait;
        if (hash_table_find(&recording->series, &key) ||
            (is_large && detail_has_room(&recording->detail, recording->series.count, DETAIL_LARGE)))
            return true;
    }
    return false;
}

static void note_folded_calls(struct ingest *ingest, uint32_t folded, const int64_t *values)
{
    struct catalog *catalog = ingest->catalog;
    struct folded_call_table *table = &ingest->recording->folded_calls;
    uint32_t window = recording_window(ingest->recording);
    for (size_t i = 0; i < pprof_get_header(ingest->profile)->sample_type_count; i++) {
        if (ingest->types[i] == NO_TYPE || !values[i])
            continue;
        folded_calls_add(table, catalog, ingest->types[i], window, ingest->stack.items, ingest->stack.count, values[i]);
        folded_calls_add(table, catalog, ingest->types[i], window, catalog_stack_frames(catalog, folded),
                         catalog_stack_depth(catalog, folded), -values[i]);
    }
}

static uint32_t add_stack(struct ingest *ingest, uint32_t context, const int64_t *values)
{
    if (keeps_stack(ingest, context, values))
        return catalog_add_stack(ingest->catalog, ingest->stack.items, ingest->stack.count);
    ingest->recording->detail.has_folded_stacks = true;
    uint32_t folded = catalog_add_folded_stack(ingest->catalog, ingest->stack.items, ingest->stack.count);
    if (ingest->recording->keeps_folded_calls && ingest->stack.count)
        note_folded_calls(ingest, folded, values);
    return folded;
}

static int add_values(struct ingest *ingest, struct series_key key, const int64_t *values, struct error *error)
{
    const struct pprof_header *header = pprof_get_header(ingest->profile);
    for (size_t i = 0; i < header->sample_type_count; i++) {
        if ((key.type = ingest->types[i]) == NO_TYPE || !values[i])
            continue;
        if (admission_add_magnitude(&ingest->recording->types[key.type].magnitude, values[i], &header->sample_types[i],
                                    error))
            return -1;
        recording_add(ingest->recording, &key, values[i],
                      ingest->event_columns[i] < 0 ? 0 : values[ingest->event_columns[i]]);
    }
    return 0;
}

static int add_samples(struct ingest *ingest, struct merge *merge, struct error *error)
{
    if (translate_types(ingest, error) || (merge && merge_open_profile(merge, ingest->profile, error)))
        return -1;
    survey_dormancy(ingest);
    sum_values(ingest);
    for (size_t i = 0; i < pprof_sample_count(ingest->profile); i++) {
        int64_t cut_values[PROFILE_MAX_VALUES];
        struct pprof_sample sample;
        if (!read_sample(ingest, i, cut_values, &sample))
            continue;
        const struct label_set *labels = translate_labels(ingest, i, &sample);
        struct series_key key = {.context = labels->number};
        unsigned *passed_alone = &ingest->recording->filters_passed_alone;
        *passed_alone |= ~(labels->misses | FILTER_FUNCTION);
        /* The stack of a rejected sample matters only for telling which filter is at fault. */
        if (labels->misses && (!ingest->query->function || *passed_alone & FILTER_FUNCTION))
            continue;
        if (translate_stack(ingest, &sample, error))
            return -1;
        if (filter_stack_misses(ingest->query, ingest->catalog, ingest->stack.items, ingest->stack.count))
            continue;
        *passed_alone |= FILTER_FUNCTION;
        if (labels->misses)
            continue;
        note_selected(ingest, labels);
        key.stack = add_stack(ingest, key.context, sample.values);
        if (add_values(ingest, key, sample.values, error) ||
            (merge && merge_add(merge, ingest->recording, &sample, labels->context.thread, ingest->types, error)))
            return -1;
        struct timed_sample timed = timed_sample_at(ingest, i);
        if (ingest->slices &&
            timed_values_record(&timed, ingest->recording, key, ingest->types, ingest->window_start_ns, error))
            return -1;
    }
    return 0;
}

int ingest_profiles(struct recording *recording, const struct input_contents *contents,
                    const struct report_query *query, struct merge *merge, struct error *error)
{
    struct catalog *catalog = recording->catalog;
    struct ingest ingests[INPUT_MAX_PROFILES];
    int result = 0;
    catalog->input_number++;
    for (size_t i = 0; i < contents->profile_count; i++) {
        const struct pprof *profile = contents->profiles[i];
        ingests[i] = (struct ingest){
            .recording = recording,
            .catalog = catalog,
            .query = query,
            .manifest = contents->manifest,
            .profile = profile,
            .slices = contents->slices.window_ns ? &contents->slices : NULL,
            .kind = contents->kinds[i],
            .window_start_ns = contents->window_start_ns,
            .host = catalog_add_text(catalog, json_string_value(json_object_get(contents->manifest, "hostname"))),
            .texts = calloc(pprof_string_count(profile), sizeof(uint32_t)),
            .label_sets = calloc(pprof_label_set_count(profile) + 1, sizeof(struct label_set)),
            .locations = calloc(pprof_location_count(profile) + 1, sizeof(struct frame_run)),
        };
        if (ingests[i].texts && ingests[i].label_sets && ingests[i].locations)
            survey_threads(&ingests[i]);
        else
            result = error_no_memory(error);
    }
    for (size_t i = 0; i < contents->profile_count; i++) {
        if (!result)
            result = add_samples(&ingests[i], merge, error);
        free(ingests[i].texts);
        free(ingests[i].label_sets);
        free(ingests[i].locations);
        array_clear(&ingests[i].location_frames);
        array_clear(&ingests[i].stack);
    }
    return !result && catalog->failed ? error_no_memory(error) : result;
}
