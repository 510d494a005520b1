#include "runtime/hotspot/encodings.h"

#include <string.h>

static uint8_t next_byte(struct hotspot_stream *stream)
{
    stream->failed |= !stream->left;
    if (stream->failed)
        return 0;
    stream->left--;
    return *stream->bytes++;
}

uint32_t hotspot_stream_number(struct hotspot_stream *stream)
{
    enum {
        FIRST_CONTINUING_BYTE = 192,
        MAX_BYTES = 5,
        FIRST_VERSION_WITHOUT_ZEROS = 20
    };
    uint32_t number = 0, excess = stream->version >= FIRST_VERSION_WITHOUT_ZEROS;
    for (unsigned i = 0; i < MAX_BYTES; i++) {
        uint8_t byte = next_byte(stream);
        number += (byte - excess) << 6 * i;
        if (byte < FIRST_CONTINUING_BYTE)
            break;
    }
    return number;
}

static uint32_t next_difference(struct hotspot_stream *stream)
{
    uint32_t number = hotspot_stream_number(stream);
    return number >> 1 ^ -(number & 1);
}

uint32_t hotspot_line_of(struct hotspot_stream *table, uint32_t bytecode_index)
{
    enum {
        LONG_FORM = 0xff
    };
    uint32_t start = 0, line = 0, best_start = 0, best_line = 0;
    /* Rows need not ascend. */
    for (uint8_t byte = next_byte(table); byte; byte = next_byte(table)) {
        start += byte == LONG_FORM ? next_difference(table) : byte >> 3U;
        line += byte == LONG_FORM ? next_difference(table) : byte & 7U;
        if (start <= bytecode_index && (start > best_start || !best_line)) {
            best_start = start;
            best_line = line;
        }
    }
    return table->failed ? 0 : best_line;
}

void hotspot_text_to_utf8(char *text)
{
    uint8_t *out = (uint8_t *)text;
    const uint8_t *in = out;
    for (const uint8_t *end = in + strlen(text); in < end;) {
        /* A character beyond 16 bits is two surrogates of three bytes each. */
        if (end - in < 6 || in[0] != 0xed || (in[1] & 0xf0) != 0xa0 || in[3] != 0xed || (in[4] & 0xf0) != 0xb0) {
            *out++ = *in++;
            continue;
        }
        uint32_t point =
            0x10000 + ((in[1] & 0xfU) << 16 | (in[2] & 0x3fU) << 10 | (in[4] & 0xfU) << 6 | (in[5] & 0x3fU));
        in += 6;
        *out++ = (uint8_t)(0xf0 | point >> 18);
        for (int shift = 12; shift >= 0; shift -= 6)
            *out++ = (uint8_t)(0x80 | (point >> shift & 0x3f));
    }
    *out = '\0';
}

void hotspot_class_to_source_form(char *name)
{
    /* It differs from run to run, which would split one lambda's time among the replicas of a service. */
    char *address = strstr(name, "+0x");
    if (address)
        *address = '\0';
    for (char *slash = strchr(name, '/'); slash; slash = strchr(slash, '/'))
        *slash = '.';
}
