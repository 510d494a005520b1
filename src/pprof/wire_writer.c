#include "pprof/wire_writer.h"

#include <string.h>

#include "pprof/wire.h"

size_t wire_field_bytes(size_t body_bytes)
{
    size_t head_bytes = 2;
    for (size_t rest = body_bytes; rest >= 0x80; rest >>= 7)
        head_bytes++;
    return head_bytes + body_bytes;
}

uint8_t *wire_append_field(byte_array *bytes, unsigned field, size_t size)
{
    if (!array_reserve(bytes, bytes->count + wire_field_bytes(size)) || !bytes->items)
        return NULL;
    uint8_t *at = bytes->items + bytes->count;
    *at++ = (uint8_t)(field << 3 | WIRE_BYTES);
    size_t rest = size;
    for (; rest >= 0x80; rest >>= 7)
        *at++ = (uint8_t)(rest | 0x80);
    *at++ = (uint8_t)rest;
    bytes->count = (size_t)(at - bytes->items) + size;
    return at;
}

bool wire_append_bytes(byte_array *bytes, unsigned field, const void *body, size_t size)
{
    uint8_t *place = wire_append_field(bytes, field, size);
    if (place && size)
        memcpy(place, body, size);
    return place != NULL;
}

bool wire_append_message(byte_array *bytes, unsigned field, const ProtobufCMessage *message)
{
    uint8_t *body = wire_append_field(bytes, field, protobuf_c_message_get_packed_size(message));
    if (body)
        protobuf_c_message_pack(message, body);
    return body != NULL;
}

bool wire_append_fields(byte_array *bytes, const ProtobufCMessage *message)
{
    if (!array_reserve(bytes, bytes->count + protobuf_c_message_get_packed_size(message) + 1) || !bytes->items)
        return false;
    bytes->count += protobuf_c_message_pack(message, bytes->items + bytes->count);
    return true;
}
