/* Fields may come in any order and refer to later ones, so each table gets a pass of its own. */
#include "pprof/decode.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/hash_table.h"
#include "pprof/gzip.h"
#include "pprof/wire.h"

/* The fields of the small messages, from proto/profile.proto. */
enum {
    VALUE_TYPE_TYPE = 1,
    VALUE_TYPE_UNIT
};
enum {
    LABEL_KEY = 1,
    LABEL_TEXT,
    LABEL_NUMBER,
    LABEL_UNIT
};
enum {
    MAPPING_ID = 1,
    MAPPING_START,
    MAPPING_LIMIT,
    MAPPING_OFFSET,
    MAPPING_FILE,
    MAPPING_BUILD_ID
};
enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME,
    FUNCTION_SYSTEM_NAME,
    FUNCTION_FILE,
    FUNCTION_START_LINE
};
enum {
    LOCATION_ID = 1,
    LOCATION_MAPPING,
    LOCATION_ADDRESS,
    LOCATION_LINE
};
enum {
    LINE_FUNCTION = 1,
    LINE_NUMBER
};

struct numbers {
    uint64_t of[8];
};

struct sparse_id {
    uint64_t key;
    uint32_t id;
};

/* From the file's ids to the profile's. Nearly every writer counts from 1, which needs no hashing. */
struct id_map {
    ARRAY_OF(uint32_t) dense;
    struct hash_table sparse;
};

struct decoder {
    struct error *error;
    struct pprof *profile;
    struct wire spans[PROFILE_FIELD_COUNT]; /* from a field's first occurrence to the end of its last */
    uint64_t scalars[PROFILE_FIELD_COUNT];
    struct numbers sample_types[PPROF_MAX_SAMPLE_TYPES];
    size_t sample_type_count;
    struct numbers period_type;
    size_t string_count;
    ARRAY_OF(uint32_t) strings;
    struct id_map mappings, functions, locations;
    ARRAY_OF(struct pprof_line) lines;
    ARRAY_OF(uint32_t) stack;
    ARRAY_OF(struct pprof_label) labels;
};

static int malformed(struct decoder *decoder)
{
    error_set(decoder->error, "truncated or corrupt protobuf data");
    return -1;
}

static uint32_t id_map_find(const struct id_map *map, uint64_t file_id)
{
    if (file_id - 1 < map->dense.count)
        return map->dense.items[file_id - 1];
    const struct sparse_id *entry = hash_table_find(&map->sparse, &file_id);
    return entry ? entry->id : 0;
}

static int id_map_add(struct decoder *decoder, struct id_map *map, const char *table, uint64_t file_id, uint32_t id)
{
    if (!file_id || id_map_find(map, file_id))
        return error_set(decoder->error, "corrupt profile: %s id %" PRIu64 " is zero or used twice", table, file_id);
    if (!id)
        return error_no_memory(decoder->error);
    if (file_id == map->dense.count + 1)
        return array_push(&map->dense, id) ? 0 : error_no_memory(decoder->error);
    struct sparse_id *entry = hash_table_insert(&map->sparse, &file_id, NULL);
    if (!entry)
        return error_no_memory(decoder->error);
    entry->id = id;
    return 0;
}

static void id_map_clear(struct id_map *map)
{
    array_clear(&map->dense);
    hash_table_clear(&map->sparse);
}

static int read_numbers(struct decoder *decoder, struct wire message, struct numbers *numbers)
{
    *numbers = (struct numbers){0};
    for (struct wire_field field; wire_has_more(&message);) {
        if (!wire_read_field(&message, &field))
            return malformed(decoder);
        if (field.number < ARRAY_LENGTH(numbers->of))
            numbers->of[field.number] = field.value;
    }
    return 0;
}

static int check_string(struct decoder *decoder, uint64_t index)
{
    if (index < decoder->string_count)
        return 0;
    error_set(decoder->error, "truncated or corrupt profile: string %" PRIu64 " is missing", index);
    return -1;
}

static int read_string(struct decoder *decoder, uint64_t file_index, uint32_t *index)
{
    if (check_string(decoder, file_index))
        return -1;
    *index = decoder->strings.items[file_index];
    return 0;
}

static uint32_t line_number(uint64_t value)
{
    return value <= UINT32_MAX ? (uint32_t)value : 0;
}

/* Checks the framing, and notes where each table lies. */
static int survey(struct decoder *decoder, struct wire message)
{
    while (wire_has_more(&message)) {
        const uint8_t *start = message.at;
        struct wire_field field;
        if (!wire_read_field(&message, &field))
            return malformed(decoder);
        if (field.number >= PROFILE_FIELD_COUNT)
            continue;
        if (field.number <= PROFILE_FIELD_STRING && field.type != WIRE_BYTES)
            return malformed(decoder);
        if (field.number == PROFILE_FIELD_TIME && decoder->scalars[PROFILE_FIELD_TIME])
            return error_set(decoder->error, "holds several profiles joined together; give them as separate files");
        struct wire *span = &decoder->spans[field.number];
        *span = (struct wire){span->at ? span->at : start, message.at};
        decoder->scalars[field.number] = field.value;

        if (field.number == PROFILE_FIELD_STRING && !decoder->string_count++ && wire_has_more(&field.body))
            return error_set(decoder->error, "corrupt profile: the first string is not empty");
        if (field.number == PROFILE_FIELD_PERIOD_TYPE && read_numbers(decoder, field.body, &decoder->period_type))
            return -1;
        if (field.number != PROFILE_FIELD_SAMPLE_TYPE)
            continue;
        if (decoder->sample_type_count == PPROF_MAX_SAMPLE_TYPES)
            return error_set(decoder->error, "has more than %d sample types", PPROF_MAX_SAMPLE_TYPES);
        if (read_numbers(decoder, field.body, &decoder->sample_types[decoder->sample_type_count++]))
            return -1;
    }
    if (!decoder->sample_type_count || !decoder->string_count)
        return error_set(decoder->error, "truncated, or not a profile: it has no %s",
                         decoder->sample_type_count ? "strings" : "sample types");
    return 0;
}

static int for_each(struct decoder *decoder, enum profile_field number, int (*read)(struct decoder *, struct wire))
{
    struct wire span = decoder->spans[number];
    for (struct wire_field field; wire_has_more(&span) && wire_read_field(&span, &field);)
        if (field.number == number && read(decoder, field.body))
            return -1;
    return 0;
}

/* The header is needed before the profile that will hold the strings exists. */
static char *copy_raw_string(struct decoder *decoder, uint64_t index)
{
    if (check_string(decoder, index))
        return NULL;
    struct wire span = decoder->spans[PROFILE_FIELD_STRING];
    char *copy = NULL;
    for (struct wire_field field; !copy && wire_read_field(&span, &field);)
        if (field.number == PROFILE_FIELD_STRING && index-- == 0)
            copy = strndup((const char *)field.body.at, MIN((size_t)(field.body.end - field.body.at), 4 * KIB));
    if (!copy)
        error_no_memory(decoder->error);
    return copy;
}

static int create_profile(struct decoder *decoder)
{
    size_t count = decoder->sample_type_count;
    struct value_type types[PPROF_MAX_SAMPLE_TYPES + 1] = {0};
    struct pprof_header header = {
        .sample_types = types,
        .sample_type_count = count,
        .default_sample_type = count - 1,
        .period = (int64_t)decoder->scalars[PROFILE_FIELD_PERIOD],
        .time_ns = (int64_t)decoder->scalars[PROFILE_FIELD_TIME],
        .duration_ns = (int64_t)decoder->scalars[PROFILE_FIELD_DURATION],
    };
    bool ok = true;
    for (size_t i = 0; ok && i <= count; i++) {
        const struct numbers *type = i < count ? &decoder->sample_types[i] : &decoder->period_type;
        ok = (types[i].type = copy_raw_string(decoder, type->of[VALUE_TYPE_TYPE])) &&
             (types[i].unit = copy_raw_string(decoder, type->of[VALUE_TYPE_UNIT]));
        if (i < count && type->of[VALUE_TYPE_TYPE] == decoder->scalars[PROFILE_FIELD_DEFAULT_TYPE])
            header.default_sample_type = i;
    }
    header.period_type = types[count];
    if (ok && !(decoder->profile = pprof_new(&header)))
        error_no_memory(decoder->error);
    for (size_t i = 0; i <= count; i++) {
        free((char *)types[i].type);
        free((char *)types[i].unit);
    }
    return decoder->profile ? 0 : -1;
}

static int add_string(struct decoder *decoder, struct wire text)
{
    uint32_t index = pprof_add_text(decoder->profile, (const char *)text.at, (size_t)(text.end - text.at));
    return array_push(&decoder->strings, index) ? 0 : error_no_memory(decoder->error);
}

static int add_mapping(struct decoder *decoder, struct wire message)
{
    struct numbers fields;
    if (read_numbers(decoder, message, &fields))
        return -1;
    struct pprof_mapping mapping = {
        .start = fields.of[MAPPING_START],
        .limit = fields.of[MAPPING_LIMIT],
        .file_offset = fields.of[MAPPING_OFFSET],
    };
    if (read_string(decoder, fields.of[MAPPING_FILE], &mapping.file_name) ||
        read_string(decoder, fields.of[MAPPING_BUILD_ID], &mapping.build_id))
        return -1;
    return id_map_add(decoder, &decoder->mappings, "mapping", fields.of[MAPPING_ID],
                      pprof_add_mapping(decoder->profile, &mapping));
}

static int add_function(struct decoder *decoder, struct wire message)
{
    struct numbers fields;
    if (read_numbers(decoder, message, &fields))
        return -1;
    struct pprof_function function = {.start_line = line_number(fields.of[FUNCTION_START_LINE])};
    if (read_string(decoder, fields.of[FUNCTION_NAME], &function.name) ||
        read_string(decoder, fields.of[FUNCTION_SYSTEM_NAME], &function.system_name) ||
        read_string(decoder, fields.of[FUNCTION_FILE], &function.file_name))
        return -1;
    return id_map_add(decoder, &decoder->functions, "function", fields.of[FUNCTION_ID],
                      pprof_add_function(decoder->profile, &function));
}

static int add_line(struct decoder *decoder, struct wire message)
{
    struct numbers fields;
    if (read_numbers(decoder, message, &fields))
        return -1;
    struct pprof_line line = {id_map_find(&decoder->functions, fields.of[LINE_FUNCTION]),
                              line_number(fields.of[LINE_NUMBER])};
    if (!line.function_id)
        return error_set(decoder->error, "truncated or corrupt profile: function %" PRIu64 " is missing",
                         fields.of[LINE_FUNCTION]);
    return array_push(&decoder->lines, line) ? 0 : error_no_memory(decoder->error);
}

static int add_location(struct decoder *decoder, struct wire message)
{
    struct numbers fields = {0};
    decoder->lines.count = 0;
    for (struct wire_field field; wire_has_more(&message);) {
        if (!wire_read_field(&message, &field))
            return malformed(decoder);
        if (field.number < LOCATION_LINE)
            fields.of[field.number] = field.value;
        else if (field.number == LOCATION_LINE && add_line(decoder, field.body))
            return -1;
    }
    uint32_t id = pprof_add_location(decoder->profile, id_map_find(&decoder->mappings, fields.of[LOCATION_MAPPING]),
                                     fields.of[LOCATION_ADDRESS], decoder->lines.items, decoder->lines.count);
    return id_map_add(decoder, &decoder->locations, "location", fields.of[LOCATION_ID], id);
}

static int add_label(struct decoder *decoder, struct wire message)
{
    struct numbers fields;
    struct pprof_label label = {0};
    if (read_numbers(decoder, message, &fields) || read_string(decoder, fields.of[LABEL_KEY], &label.key) ||
        read_string(decoder, fields.of[LABEL_TEXT], &label.text))
        return -1;
    if (!label.text && !fields.of[LABEL_NUMBER] && !fields.of[LABEL_UNIT])
        return 0;
    label.number = label.text ? 0 : (int64_t)fields.of[LABEL_NUMBER];
    return array_push(&decoder->labels, label) ? 0 : error_no_memory(decoder->error);
}

static int add_frames(struct decoder *decoder, struct wire ids)
{
    if (!array_reserve(&decoder->stack, decoder->stack.count + (size_t)(ids.end - ids.at)))
        return error_no_memory(decoder->error);
    for (uint64_t file_id; wire_has_more(&ids);) {
        if (!wire_read_varint(&ids, &file_id))
            return malformed(decoder);
        if (!(decoder->stack.items[decoder->stack.count++] = id_map_find(&decoder->locations, file_id)))
            return error_set(decoder->error, "truncated or corrupt profile: location %" PRIu64 " is missing", file_id);
    }
    return 0;
}

static int add_sample(struct decoder *decoder, struct wire message)
{
    int64_t values[PPROF_MAX_SAMPLE_TYPES];
    size_t value_count = 0;
    decoder->stack.count = decoder->labels.count = 0;
    for (struct wire_field field; wire_has_more(&message);) {
        if (!wire_read_field(&message, &field))
            return malformed(decoder);
        if ((field.number == SAMPLE_FIELD_LOCATION && add_frames(decoder, field.body)) ||
            (field.number == SAMPLE_FIELD_LABEL && add_label(decoder, field.body)))
            return -1;
        for (uint64_t value; field.number == SAMPLE_FIELD_VALUE && wire_has_more(&field.body); value_count++) {
            if (!wire_read_varint(&field.body, &value))
                return malformed(decoder);
            if (value_count < decoder->sample_type_count)
                values[value_count] = (int64_t)value;
        }
    }
    if (value_count != decoder->sample_type_count)
        return error_set(decoder->error, "corrupt profile: a sample has %zu values for %zu sample types", value_count,
                         decoder->sample_type_count);
    pprof_add_sample(decoder->profile, &(struct pprof_sample){decoder->stack.items, decoder->stack.count, values,
                                                              decoder->labels.items, decoder->labels.count});
    return 0;
}

static struct pprof *decode_plain(const uint8_t *bytes, size_t size, struct error *error)
{
    if (!size || size > PROFILE_MAX_BYTES) {
        size ? error_set(error, "larger than the limit of %llu MiB", PROFILE_MAX_BYTES / MIB)
             : error_set(error, "the profile is empty");
        return NULL;
    }
    struct decoder decoder = {.error = error};
    decoder.mappings.sparse = decoder.functions.sparse = decoder.locations.sparse =
        HASH_TABLE_OF(struct sparse_id, key);
    if (survey(&decoder, (struct wire){bytes, bytes + size}) || create_profile(&decoder) ||
        for_each(&decoder, PROFILE_FIELD_STRING, add_string) ||
        for_each(&decoder, PROFILE_FIELD_MAPPING, add_mapping) ||
        for_each(&decoder, PROFILE_FIELD_FUNCTION, add_function) ||
        for_each(&decoder, PROFILE_FIELD_LOCATION, add_location) ||
        for_each(&decoder, PROFILE_FIELD_SAMPLE, add_sample) ||
        (pprof_has_failed(decoder.profile) && error_no_memory(error))) {
        pprof_free(decoder.profile);
        decoder.profile = NULL;
    }
    array_clear(&decoder.strings);
    id_map_clear(&decoder.mappings);
    id_map_clear(&decoder.functions);
    id_map_clear(&decoder.locations);
    array_clear(&decoder.lines);
    array_clear(&decoder.stack);
    array_clear(&decoder.labels);
    return decoder.profile;
}

struct pprof *pprof_decode(const void *bytes, size_t size, struct error *error)
{
    if (!gzip_has_magic(bytes, size))
        return decode_plain(bytes, size, error);
    struct blob plain;
    if (gzip_unpack(bytes, size, &plain, error))
        return NULL;
    struct pprof *profile = decode_plain(plain.bytes, plain.size, error);
    free(plain.bytes);
    return profile;
}

void pprof_peek_time(const void *bytes, size_t size, int64_t *time_ns, int64_t *duration_ns)
{
    struct decoder decoder = {0};
    bool ok = size && !survey(&decoder, (struct wire){bytes, (const uint8_t *)bytes + size});
    *time_ns = ok ? (int64_t)decoder.scalars[PROFILE_FIELD_TIME] : 0;
    *duration_ns = ok ? (int64_t)decoder.scalars[PROFILE_FIELD_DURATION] : 0;
}
