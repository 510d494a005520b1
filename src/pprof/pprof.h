/* A pprof profile in memory, for building one and for reading one. Not thread-safe.
 *
 * Adding never fails on its own: running out of memory marks the profile, and pprof_encode then reports it. Strings,
 * mappings, functions and locations are interned, so ids run from 1 in table order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/profile_kind.h"

struct pprof;

/* Members of type uint32_t without a unit are string indexes or ids. */
struct pprof_mapping {
    uint64_t start;
    uint64_t limit;
    uint64_t file_offset;
    uint32_t file_name;
    uint32_t build_id;
};

struct pprof_function {
    uint32_t name;
    uint32_t system_name;
    uint32_t file_name;
    uint32_t start_line;
};

struct pprof_line {
    uint32_t function_id;
    uint32_t line;
};

struct pprof_label {
    uint32_t key;
    uint32_t text; /* 0 for a numeric label */
    int64_t number;
};

struct pprof_sample {
    const uint32_t *location_ids; /* the leaf first */
    size_t depth;
    const int64_t *values; /* one for each sample type */
    const struct pprof_label *labels;
    size_t label_count;
};

struct pprof_header {
    const struct value_type *sample_types;
    size_t sample_type_count;
    size_t default_sample_type; /* an index into sample_types */
    struct value_type period_type;
    int64_t period;
    int64_t time_ns;
    int64_t duration_ns;
};

/* Everything that is passed in is copied. */
struct pprof *pprof_new(const struct pprof_header *header);
void pprof_free(struct pprof *profile); /* accepts NULL */

/* Makes the text valid UTF-8 without control characters. NULL and "" are 0. */
uint32_t pprof_add_string(struct pprof *profile, const char *text);
uint32_t pprof_add_mapping(struct pprof *profile, const struct pprof_mapping *mapping);
uint32_t pprof_add_function(struct pprof *profile, const struct pprof_function *function);
/* `mapping_id` may be 0. The innermost inlined function comes first. */
uint32_t pprof_add_location(struct pprof *profile, uint32_t mapping_id, uint64_t address,
                            const struct pprof_line *lines, size_t line_count);
/* Samples are kept as given, not merged. */
void pprof_add_sample(struct pprof *profile, const struct pprof_sample *sample);

/* The same for text that need not be terminated. */
uint32_t pprof_add_text(struct pprof *profile, const char *text, size_t length);
void pprof_set_time(struct pprof *profile, int64_t time_ns, int64_t duration_ns);
/* For helpers that add to a profile and run out of memory themselves. */
void pprof_mark_failed(struct pprof *profile);
bool pprof_has_failed(const struct pprof *profile);

/* Reading. The header lives as long as the profile; other pointers hold until the next addition. Indexes and ids
 * must be in range. */

struct pprof_location {
    uint32_t mapping_id;
    uint64_t address;
    const struct pprof_line *lines;
    size_t line_count;
};

const struct pprof_header *pprof_get_header(const struct pprof *profile);
/* Its index among a sample's values, or -1. */
int pprof_find_sample_type(const struct pprof *profile, const char *name);

uint32_t pprof_string_count(const struct pprof *profile);
const char *pprof_string(const struct pprof *profile, uint32_t index);
/* 0 if the profile lacks the text. */
uint32_t pprof_find_string(const struct pprof *profile, const char *text);

/* Ids run from 1 to the count. */
uint32_t pprof_mapping_count(const struct pprof *profile);
const struct pprof_mapping *pprof_mapping_at(const struct pprof *profile, uint32_t id);
uint32_t pprof_function_count(const struct pprof *profile);
const struct pprof_function *pprof_function_at(const struct pprof *profile, uint32_t id);
uint32_t pprof_location_count(const struct pprof *profile);
struct pprof_location pprof_location_at(const struct pprof *profile, uint32_t id);

size_t pprof_sample_count(const struct pprof *profile);
struct pprof_sample pprof_sample_at(const struct pprof *profile, size_t index);

/* Samples with equal labels share a number below the count, so that work on labels can be done once. */
uint32_t pprof_label_set_count(const struct pprof *profile);
uint32_t pprof_sample_label_set(const struct pprof *profile, size_t index);
