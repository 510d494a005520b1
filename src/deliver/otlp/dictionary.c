#include "deliver/otlp/dictionary.h"

#include <string.h>

#include "deliver/otlp/frame_type.h"
#include "proto/otlp.pb-c.h"

#define TRACE_ID_BYTES 16
#define SPAN_ID_BYTES 8

enum {
    RESOURCE_FIELD_ATTRIBUTE = 1,
    LIST_FIELD_VALUE = 1,
    LOCATION_FIELD_LINE = 3,
};

struct known_location {
    struct location_key {
        const struct pprof *profile;
        uint64_t id;
    } key;
    uint32_t index;
};

static uint32_t add_entry(struct otlp_dictionary *dictionary, enum otlp_table table, const void *bytes, size_t size)
{
    uint32_t index = intern_table_add(&dictionary->tables[table], bytes, size);
    dictionary->has_failed |= index == INTERN_NONE;
    if (index == dictionary->mark.counts[table]) {
        dictionary->mark.counts[table]++;
        dictionary->mark.packed_bytes += wire_field_bytes(size);
    }
    return index;
}

static uint32_t add_message(struct otlp_dictionary *dictionary, enum otlp_table table, const ProtobufCMessage *message)
{
    dictionary->packed.count = 0;
    if (wire_append_fields(&dictionary->packed, message))
        return add_entry(dictionary, table, dictionary->packed.items, dictionary->packed.count);
    dictionary->has_failed = true;
    return 0;
}

void otlp_dictionary_init(struct otlp_dictionary *dictionary)
{
    *dictionary = (struct otlp_dictionary){.locations = HASH_TABLE_OF(struct known_location, key)};
    /* Index 0 is "none". Parca refuses a first link whose ids are zeros, so that too has no bytes. */
    for (int table = 0; table < OTLP_TABLE_COUNT; table++)
        add_entry(dictionary, table, "", 0);
}

void otlp_dictionary_clear(struct otlp_dictionary *dictionary)
{
    for (int table = 0; table < OTLP_TABLE_COUNT; table++)
        intern_table_clear(&dictionary->tables[table]);
    hash_table_clear(&dictionary->locations);
    array_clear(&dictionary->packed);
    array_clear(&dictionary->packed_location);
    array_clear(&dictionary->stack);
}

uint32_t otlp_dictionary_add_string(struct otlp_dictionary *dictionary, const char *text)
{
    return add_entry(dictionary, OTLP_STRINGS, text, strlen(text));
}

/* Leaves the bytes alone unless the text is just that many in hexadecimal, and not all zeros. */
static bool read_id(uint8_t *bytes, size_t size, const char *text)
{
    if (!text || strlen(text) != 2 * size || text[strspn(text, "0123456789abcdefABCDEF")] || !text[strspn(text, "0")])
        return false;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
    return true;
}

uint32_t otlp_dictionary_add_link(struct otlp_dictionary *dictionary, const char *trace_id, const char *span_id)
{
    uint8_t trace[TRACE_ID_BYTES] = {0};
    uint8_t span[SPAN_ID_BYTES] = {0};
    bool has_trace = read_id(trace, sizeof(trace), trace_id);
    if (!read_id(span, sizeof(span), span_id) && !has_trace)
        return 0;
    Otlp__Link link = OTLP__LINK__INIT;
    link.trace_id = (ProtobufCBinaryData){sizeof(trace), trace};
    link.span_id = (ProtobufCBinaryData){sizeof(span), span};
    return add_message(dictionary, OTLP_LINKS, &link.base);
}

/* Strings are inline, since receivers ignore those that are indexes. */
static Otlp__Value plain_value(const char *text, int64_t number)
{
    Otlp__Value value = OTLP__VALUE__INIT;
    value.kind_case = text ? OTLP__VALUE__KIND_TEXT : OTLP__VALUE__KIND_NUMBER;
    if (text)
        value.text = (char *)text;
    else
        value.number = number;
    return value;
}

static bool pack_list(byte_array *list, const char *text)
{
    char *copy = strdup(text);
    bool fits = copy != NULL;
    for (char *rest = copy, *part; fits && (part = strsep(&rest, ";"));) {
        Otlp__Value value = plain_value(part, 0);
        fits = wire_append_message(list, LIST_FIELD_VALUE, &value.base);
    }
    free(copy);
    return fits;
}

uint32_t otlp_dictionary_add_attribute(struct otlp_dictionary *dictionary, const struct otlp_label *label)
{
    Otlp__Value value = plain_value(label->text, label->number);
    byte_array list = {0};
    uint8_t id[SPAN_ID_BYTES];
    if (label->form == OTLP_AS_LIST && label->text) {
        dictionary->has_failed |= !pack_list(&list, label->text);
        value.kind_case = OTLP__VALUE__KIND_LIST;
        value.list = (ProtobufCBinaryData){list.count, list.items};
    } else if (label->form == OTLP_AS_BYTES && read_id(id, sizeof(id), label->text)) {
        value.kind_case = OTLP__VALUE__KIND_DATA;
        value.data = (ProtobufCBinaryData){sizeof(id), id};
    }
    Otlp__Attribute attribute = OTLP__ATTRIBUTE__INIT;
    attribute.key = otlp_dictionary_add_string(dictionary, label->name);
    attribute.value = &value;
    uint32_t index = add_message(dictionary, OTLP_ATTRIBUTES, &attribute.base);
    array_clear(&list);
    return index;
}

static uint32_t add_text_attribute(struct otlp_dictionary *dictionary, const char *name, const char *text)
{
    return text && text[0] ? otlp_dictionary_add_attribute(dictionary, &(struct otlp_label){.name = name, .text = text})
                           : 0;
}

static uint32_t add_mapping(struct otlp_dictionary *dictionary, const struct pprof *profile,
                            const struct pprof_mapping *own)
{
    uint32_t build_id =
        add_text_attribute(dictionary, "process.executable.build_id.gnu", pprof_string(profile, own->build_id));
    Otlp__Mapping mapping = OTLP__MAPPING__INIT;
    mapping.start = own->start;
    mapping.limit = own->limit;
    mapping.file_offset = own->file_offset;
    mapping.file_name = otlp_dictionary_add_string(dictionary, pprof_string(profile, own->file_name));
    mapping.attributes = &build_id;
    mapping.n_attributes = build_id != 0;
    return add_message(dictionary, OTLP_MAPPINGS, &mapping.base);
}

static uint32_t add_function(struct otlp_dictionary *dictionary, const struct pprof *profile,
                             const struct pprof_function *own)
{
    Otlp__Function function = OTLP__FUNCTION__INIT;
    function.name = otlp_dictionary_add_string(dictionary, pprof_string(profile, own->name));
    function.system_name = otlp_dictionary_add_string(dictionary, pprof_string(profile, own->system_name));
    function.file_name = otlp_dictionary_add_string(dictionary, pprof_string(profile, own->file_name));
    function.start_line = own->start_line;
    return add_message(dictionary, OTLP_FUNCTIONS, &function.base);
}

static uint32_t add_location(struct otlp_dictionary *dictionary, const struct pprof *profile, struct pprof_location own)
{
    byte_array *packed = &dictionary->packed_location;
    packed->count = 0;
    struct pprof_function outermost = {0};
    for (size_t i = 0; i < own.line_count; i++) {
        outermost = own.lines[i].function_id ? *pprof_function_at(profile, own.lines[i].function_id)
                                             : (struct pprof_function){0};
        Otlp__Line line = OTLP__LINE__INIT;
        line.function = add_function(dictionary, profile, &outermost);
        line.line = own.lines[i].line;
        dictionary->has_failed |= !wire_append_message(packed, LOCATION_FIELD_LINE, &line.base);
    }
    struct pprof_mapping mapping =
        own.mapping_id ? *pprof_mapping_at(profile, own.mapping_id) : (struct pprof_mapping){0};
    const char *type =
        otlp_frame_type(pprof_string(profile, mapping.file_name), pprof_string(profile, outermost.name),
                        pprof_string(profile, outermost.system_name), pprof_string(profile, outermost.file_name));
    uint32_t attribute = add_text_attribute(dictionary, "profile.frame.type", type);
    Otlp__Location location = OTLP__LOCATION__INIT;
    location.mapping = add_mapping(dictionary, profile, &mapping);
    location.address = own.address;
    location.attributes = &attribute;
    location.n_attributes = attribute != 0;
    dictionary->has_failed |= !wire_append_fields(packed, &location.base);
    return dictionary->has_failed ? 0 : add_entry(dictionary, OTLP_LOCATIONS, packed->items, packed->count);
}

uint32_t otlp_dictionary_add_stack(struct otlp_dictionary *dictionary, const struct pprof *profile,
                                   const struct pprof_sample *sample)
{
    dictionary->stack.count = 0;
    for (size_t i = 0; i < sample->depth && !dictionary->has_failed; i++) {
        bool is_new;
        struct location_key key = {profile, sample->location_ids[i]};
        struct known_location *known = hash_table_insert(&dictionary->locations, &key, &is_new);
        if (known && is_new)
            known->index = add_location(dictionary, profile, pprof_location_at(profile, sample->location_ids[i]));
        dictionary->has_failed |= !known || !array_push(&dictionary->stack, known->index);
    }
    Otlp__Stack stack = OTLP__STACK__INIT;
    stack.locations = dictionary->stack.items;
    stack.n_locations = dictionary->stack.count;
    return add_message(dictionary, OTLP_STACKS, &stack.base);
}

bool otlp_dictionary_pack(const struct otlp_dictionary *dictionary, const struct otlp_dictionary_mark *mark,
                          byte_array *message)
{
    bool fits = !dictionary->has_failed;
    for (unsigned table = 0; table < OTLP_TABLE_COUNT; table++) {
        const struct intern_table *entries = &dictionary->tables[table];
        for (uint32_t i = 0; fits && i < mark->counts[table]; i++)
            fits = wire_append_bytes(message, table + 1, intern_table_at(entries, i), intern_table_size(entries, i));
    }
    return fits;
}

bool otlp_pack_resource(byte_array *resource, const struct otlp_label *labels, size_t count)
{
    for (const struct otlp_label *label = labels; label < labels + count; label++) {
        Otlp__Value value = plain_value(label->text, label->number);
        Otlp__KeyValue pair = OTLP__KEY_VALUE__INIT;
        pair.key = (char *)label->name;
        pair.value = &value;
        if (label->place == OTLP_ON_RESOURCE && !wire_append_message(resource, RESOURCE_FIELD_ATTRIBUTE, &pair.base))
            return false;
    }
    return true;
}
