/* Walks the fields of a protobuf message in place. protobuf-c would allocate for every label of every sample, which
 * lets a small file claim a great deal of memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

/* From proto/profile.proto. */
enum profile_field {
    PROFILE_FIELD_SAMPLE_TYPE = 1,
    PROFILE_FIELD_SAMPLE = 2,
    PROFILE_FIELD_MAPPING = 3,
    PROFILE_FIELD_LOCATION = 4,
    PROFILE_FIELD_FUNCTION = 5,
    PROFILE_FIELD_STRING = 6,
    PROFILE_FIELD_TIME = 9,
    PROFILE_FIELD_DURATION = 10,
    PROFILE_FIELD_PERIOD_TYPE = 11,
    PROFILE_FIELD_PERIOD = 12,
    PROFILE_FIELD_DEFAULT_TYPE = 14,
    PROFILE_FIELD_COUNT,
};

enum sample_field {
    SAMPLE_FIELD_LOCATION = 1,
    SAMPLE_FIELD_VALUE = 2,
    SAMPLE_FIELD_LABEL = 3,
};

struct wire {
    const uint8_t *at;
    const uint8_t *end;
};

struct wire_field {
    uint64_t number;
    enum wire_type type;
    uint64_t value;   /* of a varint */
    struct wire body; /* the bytes of any value, so that a packed list and a single varint read alike */
};

static inline bool wire_has_more(const struct wire *wire)
{
    return wire->at < wire->end;
}

static inline bool wire_read_varint(struct wire *wire, uint64_t *value)
{
    uint64_t result = 0;
    for (unsigned shift = 0; shift < 64 && wire->at < wire->end; shift += 7) {
        uint8_t byte = *wire->at++;
        result |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *value = result;
            return true;
        }
    }
    return false;
}

/* False if the field is malformed or cut short. */
static inline bool wire_read_field(struct wire *wire, struct wire_field *field)
{
    uint64_t tag;
    if (!wire_read_varint(wire, &tag) || tag < 8)
        return false;
    *field = (struct wire_field){.number = tag >> 3, .type = tag & 7, .body.at = wire->at};
    uint64_t size = field->type == WIRE_FIXED64 ? 8 : field->type == WIRE_FIXED32 ? 4 : 0;
    if (field->type == WIRE_VARINT) {
        if (!wire_read_varint(wire, &field->value))
            return false;
    } else if (field->type == WIRE_BYTES) {
        if (!wire_read_varint(wire, &size))
            return false;
        field->body.at = wire->at;
    } else if (!size) {
        return false;
    }
    if (size > (uint64_t)(wire->end - wire->at))
        return false;
    field->body.end = wire->at += size;
    return true;
}

/* The first field with this number; without one, an empty field whose value is 0. */
static inline struct wire_field wire_find_field(struct wire wire, uint64_t number)
{
    for (struct wire_field field; wire_read_field(&wire, &field);) {
        if (field.number == number)
            return field;
    }
    return (struct wire_field){.body = {wire.end, wire.end}};
}
