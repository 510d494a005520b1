/* Makes a sample's context from the bytes that its program holds. One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/sample_context.h"

#define LABEL_PREFIX_BYTES 8

/* All zeros is empty. */
struct context_reading {
    char trace_id[TRACE_ID_DIGITS + 1];
    char root_span_id[SPAN_ID_DIGITS + 1];
    char span_id[SPAN_ID_DIGITS + 1];
    const char *prefix;
    bool is_cut; /* the program had more labels */
    size_t count;
    struct program_label labels[MAX_PROGRAM_LABELS]; /* by key */
    char text[LABEL_PREFIX_BYTES + MAX_PROGRAM_LABELS * sizeof(struct program_label)];
};

void context_reading_reset(struct context_reading *reading);

/* As the W3C's trace context has them. One that is all zeros is missing. */
void context_reading_add_ids(struct context_reading *reading, const uint8_t trace_id[TRACE_ID_DIGITS / 2],
                             const uint8_t span_id[SPAN_ID_DIGITS / 2]);

/* A label under which a tracer keeps an id becomes that id. The last value of a key wins, and of too many keys the
 * first in their order stay. `prefix` is a constant, for keys that turn out to be taken. */
void context_reading_add_label(struct context_reading *reading, const char *prefix, const char *key, size_t key_bytes,
                               const char *value, size_t value_bytes);

/* It points into the reading. */
struct sample_context context_reading_finish(struct context_reading *reading);
