#include "pprof/pprof.h"

#include <string.h>

#include "base/hash_table.h"
#include "base/intern_table.h"
#include "base/text.h"

/* Interned as bytes, so it has no padding. */
struct stored_location {
    uint64_t address;
    uint64_t mapping_id;
    struct pprof_line lines[];
};

struct stored_sample {
    uint32_t first_location;
    uint32_t depth;
    uint32_t label_set;
};

struct pprof {
    struct pprof_header header;
    struct value_type *sample_types;
    ARRAY_OF(char *) header_texts;
    struct intern_table strings;
    struct hash_table mappings;
    struct hash_table functions;
    struct intern_table locations;
    struct intern_table label_sets;
    ARRAY_OF(struct stored_sample) samples;
    ARRAY_OF(uint32_t) location_ids;
    ARRAY_OF(int64_t) values;
    ARRAY_OF(uint64_t) scratch;
    bool failed;
};

static uint32_t fail(struct pprof *profile)
{
    profile->failed = true;
    return 0;
}

/* The string table moves as it grows, so the header has copies of its own. */
static const char *keep_header_text(struct pprof *profile, const char *text)
{
    char *copy = strdup(pprof_string(profile, pprof_add_string(profile, text)));
    if (copy && array_push(&profile->header_texts, copy))
        return copy;
    free(copy);
    fail(profile);
    return "";
}

static struct value_type keep_value_type(struct pprof *profile, const struct value_type *type)
{
    const char *name = keep_header_text(profile, type->type);
    return (struct value_type){name, keep_header_text(profile, type->unit)};
}

struct pprof *pprof_new(const struct pprof_header *header)
{
    struct pprof *profile = calloc(1, sizeof(*profile));
    if (!profile)
        return NULL;
    profile->mappings.key_bytes = profile->mappings.entry_bytes = sizeof(struct pprof_mapping);
    profile->functions.key_bytes = profile->functions.entry_bytes = sizeof(struct pprof_function);
    profile->sample_types = calloc(header->sample_type_count + 1, sizeof(*profile->sample_types));
    if (!profile->sample_types || intern_table_add(&profile->strings, "", 0) == INTERN_NONE ||
        !array_reserve(&profile->location_ids, 1) || !array_reserve(&profile->values, 1))
        goto failed;
    profile->header = *header;
    profile->header.sample_types = profile->sample_types;
    for (size_t i = 0; i < header->sample_type_count; i++)
        profile->sample_types[i] = keep_value_type(profile, &header->sample_types[i]);
    profile->header.period_type = keep_value_type(profile, &header->period_type);
    if (!profile->failed)
        return profile;
failed:
    pprof_free(profile);
    return NULL;
}

void pprof_free(struct pprof *profile)
{
    if (!profile)
        return;
    for (size_t i = 0; i < profile->header_texts.count; i++)
        free(profile->header_texts.items[i]);
    array_clear(&profile->header_texts);
    free(profile->sample_types);
    intern_table_clear(&profile->strings);
    hash_table_clear(&profile->mappings);
    hash_table_clear(&profile->functions);
    intern_table_clear(&profile->locations);
    intern_table_clear(&profile->label_sets);
    array_clear(&profile->samples);
    array_clear(&profile->location_ids);
    array_clear(&profile->values);
    array_clear(&profile->scratch);
    free(profile);
}

uint32_t pprof_add_text(struct pprof *profile, const char *text, size_t length)
{
    /* Only clean text is ever stored, so a hit needs no check. */
    uint32_t index = intern_table_find(&profile->strings, text, length);
    if (index != INTERN_NONE)
        return index;
    if (text_is_clean(text, length)) {
        index = intern_table_add(&profile->strings, text, length);
    } else {
        char *clean = text_clean_copy(text, length);
        index = clean ? intern_table_add(&profile->strings, clean, strlen(clean)) : INTERN_NONE;
        free(clean);
    }
    return index == INTERN_NONE ? fail(profile) : index;
}

uint32_t pprof_add_string(struct pprof *profile, const char *text)
{
    return text ? pprof_add_text(profile, text, strlen(text)) : 0;
}

static uint32_t add_entry(struct pprof *profile, struct hash_table *table, const void *key)
{
    void *entry = hash_table_insert(table, key, NULL);
    return entry ? hash_table_index(table, entry) + 1 : fail(profile);
}

uint32_t pprof_add_mapping(struct pprof *profile, const struct pprof_mapping *mapping)
{
    return add_entry(profile, &profile->mappings, mapping);
}

uint32_t pprof_add_function(struct pprof *profile, const struct pprof_function *function)
{
    return add_entry(profile, &profile->functions, function);
}

uint32_t pprof_add_location(struct pprof *profile, uint32_t mapping_id, uint64_t address,
                            const struct pprof_line *lines, size_t line_count)
{
    size_t size = sizeof(struct stored_location) + line_count * sizeof(*lines);
    if (!array_reserve(&profile->scratch, size / sizeof(uint64_t)))
        return fail(profile);
    struct stored_location *location = (struct stored_location *)profile->scratch.items;
    location->address = address;
    location->mapping_id = mapping_id;
    if (line_count)
        memcpy(location->lines, lines, line_count * sizeof(*lines));
    uint32_t number = intern_table_add(&profile->locations, location, size);
    return number == INTERN_NONE ? fail(profile) : number + 1;
}

void pprof_add_sample(struct pprof *profile, const struct pprof_sample *sample)
{
    size_t value_count = profile->header.sample_type_count;
    size_t first = profile->location_ids.count;
    uint32_t label_set =
        intern_table_add(&profile->label_sets, sample->labels, sample->label_count * sizeof(*sample->labels));
    if (label_set == INTERN_NONE || first + sample->depth > UINT32_MAX ||
        !array_reserve(&profile->location_ids, first + sample->depth) ||
        !array_reserve(&profile->values, profile->values.count + value_count) ||
        !array_push(&profile->samples, (struct stored_sample){(uint32_t)first, (uint32_t)sample->depth, label_set})) {
        fail(profile);
        return;
    }
    if (sample->depth)
        memcpy(profile->location_ids.items + first, sample->location_ids, sample->depth * sizeof(uint32_t));
    profile->location_ids.count += sample->depth;
    for (size_t i = 0; i < value_count; i++)
        profile->values.items[profile->values.count++] = sample->values[i];
}

void pprof_set_time(struct pprof *profile, int64_t time_ns, int64_t duration_ns)
{
    profile->header.time_ns = time_ns;
    profile->header.duration_ns = duration_ns;
}

void pprof_mark_failed(struct pprof *profile)
{
    fail(profile);
}

bool pprof_has_failed(const struct pprof *profile)
{
    return profile->failed;
}

const struct pprof_header *pprof_get_header(const struct pprof *profile)
{
    return &profile->header;
}

int pprof_find_sample_type(const struct pprof *profile, const char *name)
{
    for (size_t i = 0; i < profile->header.sample_type_count; i++)
        if (strcmp(profile->header.sample_types[i].type, name) == 0)
            return (int)i;
    return -1;
}

uint32_t pprof_string_count(const struct pprof *profile)
{
    return intern_table_count(&profile->strings);
}

const char *pprof_string(const struct pprof *profile, uint32_t index)
{
    return intern_table_at(&profile->strings, index);
}

uint32_t pprof_find_string(const struct pprof *profile, const char *text)
{
    uint32_t index = intern_table_find(&profile->strings, text, strlen(text));
    return index == INTERN_NONE ? 0 : index;
}

uint32_t pprof_mapping_count(const struct pprof *profile)
{
    return (uint32_t)profile->mappings.count;
}

const struct pprof_mapping *pprof_mapping_at(const struct pprof *profile, uint32_t id)
{
    return hash_table_at(&profile->mappings, id - 1);
}

uint32_t pprof_function_count(const struct pprof *profile)
{
    return (uint32_t)profile->functions.count;
}

const struct pprof_function *pprof_function_at(const struct pprof *profile, uint32_t id)
{
    return hash_table_at(&profile->functions, id - 1);
}

uint32_t pprof_location_count(const struct pprof *profile)
{
    return intern_table_count(&profile->locations);
}

struct pprof_location pprof_location_at(const struct pprof *profile, uint32_t id)
{
    const struct stored_location *location = intern_table_at(&profile->locations, id - 1);
    size_t line_bytes = intern_table_size(&profile->locations, id - 1) - sizeof(*location);
    return (struct pprof_location){(uint32_t)location->mapping_id, location->address, location->lines,
                                   line_bytes / sizeof(struct pprof_line)};
}

size_t pprof_sample_count(const struct pprof *profile)
{
    return profile->samples.count;
}

struct pprof_sample pprof_sample_at(const struct pprof *profile, size_t index)
{
    const struct stored_sample *sample = &profile->samples.items[index];
    return (struct pprof_sample){
        .location_ids = profile->location_ids.items + sample->first_location,
        .depth = sample->depth,
        .values = profile->values.items + index * profile->header.sample_type_count,
        .labels = intern_table_at(&profile->label_sets, sample->label_set),
        .label_count = intern_table_size(&profile->label_sets, sample->label_set) / sizeof(struct pprof_label),
    };
}

uint32_t pprof_label_set_count(const struct pprof *profile)
{
    return intern_table_count(&profile->label_sets);
}

uint32_t pprof_sample_label_set(const struct pprof *profile, size_t index)
{
    return profile->samples.items[index].label_set;
}
