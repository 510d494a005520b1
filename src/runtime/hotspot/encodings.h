/* The forms in which HotSpot packs numbers, line tables and names. The bytes are untrusted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hotspot_stream {
    const uint8_t *bytes;
    size_t left;
    uint32_t version; /* the JVM's */
    bool failed;      /* it ran out */
};

uint32_t hotspot_stream_number(struct hotspot_stream *stream);

/* The line of a bytecode, or 0. Leaves the stream after the table's end. */
uint32_t hotspot_line_of(struct hotspot_stream *table, uint32_t bytecode_index);

/* Turns the VM's variant of UTF-8 into the usual one, in place. */
void hotspot_text_to_utf8(char *text);
/* "java/util/Map$Entry" becomes "java.util.Map$Entry", and a hidden class loses its address. */
void hotspot_class_to_source_form(char *name);
