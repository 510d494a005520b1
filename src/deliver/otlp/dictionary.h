/* The tables that all profiles of one request share. Each entry is kept packed, so equal ones merge, also across pprof
 * files. Adding never fails on its own: running out of memory sets `has_failed`. */
#pragma once

#include "base/intern_table.h"
#include "deliver/otlp/labels.h"
#include "pprof/wire_writer.h"

/* Each is its field's number less one. */
enum otlp_table {
    OTLP_MAPPINGS,
    OTLP_LOCATIONS,
    OTLP_FUNCTIONS,
    OTLP_LINKS,
    OTLP_STRINGS,
    OTLP_ATTRIBUTES,
    OTLP_STACKS,
    OTLP_TABLE_COUNT,
};

/* How far the tables had grown. */
struct otlp_dictionary_mark {
    uint32_t counts[OTLP_TABLE_COUNT];
    size_t packed_bytes;
};

struct otlp_dictionary {
    struct intern_table tables[OTLP_TABLE_COUNT];
    struct otlp_dictionary_mark mark;
    bool has_failed;
    struct hash_table locations; /* by their profile and id */
    byte_array packed;
    byte_array packed_location;
    ARRAY_OF(uint32_t) stack;
};

void otlp_dictionary_init(struct otlp_dictionary *dictionary);
void otlp_dictionary_clear(struct otlp_dictionary *dictionary);

/* Each returns an index. */
uint32_t otlp_dictionary_add_string(struct otlp_dictionary *dictionary, const char *text);
uint32_t otlp_dictionary_add_attribute(struct otlp_dictionary *dictionary, const struct otlp_label *label);
uint32_t otlp_dictionary_add_stack(struct otlp_dictionary *dictionary, const struct pprof *profile,
                                   const struct pprof_sample *sample);
/* The ids are hexadecimal or NULL. 0 if neither is valid. */
uint32_t otlp_dictionary_add_link(struct otlp_dictionary *dictionary, const char *trace_id, const char *span_id);

/* Appends the tables as they were at the mark. False if memory ran out, now or earlier. */
bool otlp_dictionary_pack(const struct otlp_dictionary *dictionary, const struct otlp_dictionary_mark *mark,
                          byte_array *message);

/* Appends the fields of a Resource, which keeps its texts inline. False when out of memory. */
bool otlp_pack_resource(byte_array *resource, const struct otlp_label *labels, size_t count);
