/* The names that programs' own labels have in one batch. Delivery tells them from a process's labels by name alone, so
 * no name may be both. One thread at a time. */
#pragma once

#include <jansson.h>

#include "base/intern_table.h"
#include "model/sample_set.h"

struct batch_settings;
struct closed_window;

#define MAX_PROGRAM_LABEL_KEYS 64

/* All zeros, but for the first two, is empty. */
struct program_labels {
    const struct closed_window *closed;
    const struct batch_settings *settings;
    struct intern_table taken; /* the keys of the window's processes, once a program's label is met */
    bool knows_taken;
    struct intern_table names;
    bool is_full;
    bool failed; /* out of memory */
};

void program_labels_clear(struct program_labels *labels);

/* Visits each label of a sample_context's `labels`, which may be NULL, under its name in the batch. */
typedef void program_label_visitor(void *context, const char *name, const char *value);
void program_labels_visit(struct program_labels *labels, const char *text, program_label_visitor *visit, void *context);

/* If some found no room. */
void program_labels_add_gap(const struct program_labels *labels, struct coverage *coverage);
/* The names so far, for batch.json. */
json_t *program_labels_json(const struct program_labels *labels, bool *failed);
