/* What a thread or a task was working for: its trace and span, and the labels that the program had set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define TRACE_ID_DIGITS 32
#define SPAN_ID_DIGITS 16
#define MAX_PROGRAM_LABELS 8 /* of one sample */
#define PROGRAM_LABEL_KEY_BYTES 64
#define PROGRAM_LABEL_VALUE_BYTES 128

/* Each is NULL or "" if it is missing. The ids are lower-case hexadecimal. */
struct sample_context {
    /* The prefix for keys that are taken, then "\nKEY\tVALUE" for each label, by key. All are clean text. */
    const char *labels;
    const char *trace_id;
    const char *root_span_id; /* the first span of the trace in this process */
    const char *span_id;
};

/* The id that says most of which request it is, or NULL. */
const char *sample_context_request(struct sample_context context);

struct program_label {
    char key[PROGRAM_LABEL_KEY_BYTES];
    char value[PROGRAM_LABEL_VALUE_BYTES];
};

/* Goes through a context's `labels`, with which `rest` begins. False after the last. */
bool sample_context_next_label(const char **rest, struct program_label *label);
