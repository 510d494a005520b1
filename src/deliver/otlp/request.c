/*
 * How a request is filled
 *
 * A message's length comes before it, so each level gathers in a buffer of its own and moves up when it is complete:
 *
 *   samples -> profiles (of one resource) -> message -> then the dictionary
 *
 * What a sample adds to the dictionary is known only afterwards. So the first one that does not fit is taken back, by
 * packing the dictionary as it was at a mark. All of its Profile goes back with it, unless that is the request's
 * first: a Profile is cut only if no request could hold it.
 *
 * Each Sample has one value and at most one time. The protocol allows lists, but Pyroscope refuses them.
 */
#include "deliver/otlp/request.h"

#include <xxhash.h>

#include "deliver/otlp/dictionary.h"
#include "proto/otlp.pb-c.h"

/* Pyroscope's limit. */
#define MAX_PROFILE_SAMPLES 16000
/* More than the open Profile's own fields, the scope, and all the tags and lengths around them. */
#define WRAPPING_BYTES 160

enum {
    REQUEST_FIELD_RESOURCE_PROFILES = 1,
    REQUEST_FIELD_DICTIONARY = 2,
    RESOURCE_PROFILES_FIELD_RESOURCE = 1,
    RESOURCE_PROFILES_FIELD_SCOPE_PROFILES = 2,
    SCOPE_PROFILES_FIELD_SCOPE = 1,
    SCOPE_PROFILES_FIELD_PROFILE = 2,
    PROFILE_FIELD_SAMPLE = 2,
};

/* What a set of pprof labels gives a Sample. */
struct sample_labels {
    struct sample_labels_key {
        uint32_t kind;
        uint32_t label_set;
    } key;
    size_t first_attribute;
    size_t attribute_count;
    uint32_t link;
};

struct writer {
    struct otlp_observations *observations;
    size_t max_bytes;
    struct otlp_dictionary dictionary;
    struct otlp_dictionary_mark kept; /* what the finished Profiles use */
    struct hash_table sample_labels;
    ARRAY_OF(uint32_t) attributes;
    byte_array samples;
    byte_array profiles;
    byte_array message;
    bool is_full;
};

static const struct sample_labels *find_labels(struct writer *writer, enum profile_kind kind, uint32_t row)
{
    bool is_new;
    struct sample_labels_key key = {kind, pprof_sample_label_set(writer->observations->profiles[kind], row)};
    struct sample_labels *found = hash_table_insert(&writer->sample_labels, &key, &is_new);
    if (!found || !is_new)
        return found;
    struct otlp_label labels[OTLP_MAX_LABELS];
    int count = otlp_labeller_sort(&writer->observations->labellers[kind], row, labels, NULL);
    const char *trace_id = NULL;
    const char *span_id = NULL;
    found->first_attribute = writer->attributes.count;
    for (int i = 0; i < count; i++) {
        if (labels[i].place == OTLP_TRACE_ID)
            trace_id = labels[i].text;
        else if (labels[i].place == OTLP_SPAN_ID)
            span_id = labels[i].text;
        else if (labels[i].place == OTLP_ON_SAMPLE &&
                 !array_push(&writer->attributes, otlp_dictionary_add_attribute(&writer->dictionary, &labels[i])))
            return NULL;
    }
    found->attribute_count = writer->attributes.count - found->first_attribute;
    found->link = otlp_dictionary_add_link(&writer->dictionary, trace_id, span_id);
    return count < 0 ? NULL : found;
}

/* Sets all but the value and the time. */
static bool describe_row(struct writer *writer, const struct otlp_run *run, Otlp__Sample *sample)
{
    enum profile_kind kind = otlp_sample_types[run->sample_type].kind;
    const struct sample_labels *labels = find_labels(writer, kind, run->row);
    if (!labels)
        return false;
    const struct pprof *profile = writer->observations->profiles[kind];
    struct pprof_sample row = pprof_sample_at(profile, run->row);
    sample->stack = otlp_dictionary_add_stack(&writer->dictionary, profile, &row);
    sample->attributes = labels->attribute_count ? writer->attributes.items + labels->first_attribute : NULL;
    sample->n_attributes = labels->attribute_count;
    sample->link = labels->link;
    return !writer->dictionary.has_failed;
}

static size_t request_bytes(const struct writer *writer, uint32_t resource)
{
    return writer->message.count + intern_table_size(&writer->observations->resources, resource) +
           writer->profiles.count + writer->samples.count + writer->dictionary.mark.packed_bytes + WRAPPING_BYTES;
}

static const struct otlp_run *run_at(struct writer *writer, uint32_t item)
{
    return otlp_observations_at(writer->observations, item).run;
}

/* Gathers the samples of the Profile that `range` begins with, and ends the range behind those that stay. */
static bool gather_samples(struct writer *writer, struct item_range *range)
{
    const struct otlp_run *first_run = run_at(writer, range->first);
    bool is_first_profile = !writer->message.count && !writer->profiles.count;
    struct otlp_observation observation;
    Otlp__Sample sample = OTLP__SAMPLE__INIT;
    sample.values = &observation.value;
    sample.n_values = 1;
    sample.times_ns = &observation.time_ns;
    sample.n_times_ns = first_run->is_timed;
    uint32_t at = range->first;
    for (; at < range->end; at++) {
        observation = otlp_observations_at(writer->observations, at);
        if (!otlp_runs_share_profile(first_run, observation.run))
            break;
        struct otlp_dictionary_mark mark = writer->dictionary.mark;
        size_t samples_bytes = writer->samples.count;
        bool begins_run = at == range->first || at == observation.run->first_item;
        if ((begins_run && !describe_row(writer, observation.run, &sample)) ||
            !wire_append_message(&writer->samples, PROFILE_FIELD_SAMPLE, &sample.base))
            return false;
        bool fits =
            request_bytes(writer, first_run->resource) <= writer->max_bytes && at - range->first < MAX_PROFILE_SAMPLES;
        if (fits || (is_first_profile && at == range->first))
            continue;
        writer->is_full = true;
        writer->samples.count = samples_bytes;
        writer->kept = is_first_profile ? mark : writer->kept;
        range->end = is_first_profile ? at : range->first;
        return true;
    }
    writer->kept = writer->dictionary.mark;
    range->end = at;
    return true;
}

static Otlp__ValueType add_value_type(struct writer *writer, struct value_type own)
{
    Otlp__ValueType type = OTLP__VALUE_TYPE__INIT;
    type.type = otlp_dictionary_add_string(&writer->dictionary, own.type);
    type.unit = otlp_dictionary_add_string(&writer->dictionary, own.unit);
    return type;
}

/* A Profile that is sent again has the same id, so a receiver can tell. */
static XXH128_canonical_t profile_id(const struct batch *batch, struct item_range range)
{
    XXH128_canonical_t id;
    XXH128_canonicalFromHash(&id, XXH3_128bits_withSeed(batch->manifest.bytes, batch->manifest.size,
                                                        (uint64_t)range.first << 32 | range.end));
    return id;
}

/* Ends the range behind what it took, which may be nothing. */
static bool write_profile(struct writer *writer, struct item_range *range)
{
    const struct batch *batch = writer->observations->batch;
    const struct otlp_sample_type *type = &otlp_sample_types[run_at(writer, range->first)->sample_type];
    Otlp__ValueType sample_type = add_value_type(writer, profile_formats[type->kind].values[type->value]);
    Otlp__ValueType period_type = add_value_type(writer, type->period_type);
    writer->samples.count = 0;
    if (!gather_samples(writer, range))
        return false;
    if (range->end == range->first)
        return true;
    XXH128_canonical_t id = profile_id(batch, *range);
    Otlp__Profile profile = OTLP__PROFILE__INIT;
    profile.sample_type = &sample_type;
    profile.time_ns = type->is_state ? batch->end_ns : batch->start_ns;
    profile.duration_ns = batch->end_ns - profile.time_ns;
    profile.period_type = &period_type;
    /* Without a period, Pyroscope ignores its type and refuses the profile for lack of a name. */
    profile.period = MAX(pprof_get_header(writer->observations->profiles[type->kind])->period, 1);
    profile.id = (ProtobufCBinaryData){sizeof(id.digest), id.digest};
    return wire_append_fields(&writer->samples, &profile.base) &&
           wire_append_bytes(&writer->profiles, SCOPE_PROFILES_FIELD_PROFILE, writer->samples.items,
                             writer->samples.count);
}

static bool finish_resource(struct writer *writer, uint32_t resource)
{
    const struct intern_table *resources = &writer->observations->resources;
    Otlp__Scope scope = OTLP__SCOPE__INIT;
    scope.name = "quartet";
    scope.version = QUARTET_VERSION;
    byte_array *whole = &writer->samples;
    whole->count = 0;
    bool fits = wire_append_message(&writer->profiles, SCOPE_PROFILES_FIELD_SCOPE, &scope.base) &&
                wire_append_bytes(whole, RESOURCE_PROFILES_FIELD_RESOURCE, intern_table_at(resources, resource),
                                  intern_table_size(resources, resource)) &&
                wire_append_bytes(whole, RESOURCE_PROFILES_FIELD_SCOPE_PROFILES, writer->profiles.items,
                                  writer->profiles.count) &&
                wire_append_bytes(&writer->message, REQUEST_FIELD_RESOURCE_PROFILES, whole->items, whole->count);
    writer->profiles.count = 0;
    return fits;
}

static bool write_request(struct writer *writer, struct item_range *range)
{
    uint32_t at = range->first;
    while (at < range->end && !writer->is_full) {
        uint32_t resource = run_at(writer, at)->resource;
        while (at < range->end && !writer->is_full && run_at(writer, at)->resource == resource) {
            struct item_range taken = {at, range->end};
            if (!write_profile(writer, &taken))
                return false;
            at = taken.end;
        }
        if (writer->profiles.count && !finish_resource(writer, resource))
            return false;
    }
    range->end = at;
    byte_array *tables = &writer->samples;
    tables->count = 0;
    return otlp_dictionary_pack(&writer->dictionary, &writer->kept, tables) &&
           wire_append_bytes(&writer->message, REQUEST_FIELD_DICTIONARY, tables->items, tables->count);
}

int otlp_request_pack(struct otlp_observations *observations, struct item_range *range, size_t max_bytes,
                      struct blob *message, struct error *error)
{
    struct writer writer = {.observations = observations,
                            .max_bytes = max_bytes,
                            .sample_labels = HASH_TABLE_OF(struct sample_labels, key)};
    otlp_dictionary_init(&writer.dictionary);
    bool fits = write_request(&writer, range);
    otlp_dictionary_clear(&writer.dictionary);
    hash_table_clear(&writer.sample_labels);
    array_clear(&writer.attributes);
    array_clear(&writer.samples);
    array_clear(&writer.profiles);
    if (!fits)
        array_clear(&writer.message);
    *message = (struct blob){writer.message.items, writer.message.count};
    return fits ? 0 : error_no_memory(error);
}
