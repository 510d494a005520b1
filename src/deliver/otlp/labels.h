/* Sorts a sample's labels into its resource, its attributes and its link, under OpenTelemetry's names. */
#pragma once

#include "base/error.h"
#include "base/hash_table.h"
#include "base/intern_table.h"
#include "pprof/pprof.h"

#define OTLP_MAX_LABELS 256

enum otlp_place {
    OTLP_ON_RESOURCE,
    OTLP_ON_SAMPLE,
    OTLP_TRACE_ID,
    OTLP_SPAN_ID,
    OTLP_NOWHERE,
};

/* Backends make a series of each string, so what has very many values goes in another form. */
enum otlp_form {
    OTLP_AS_IT_IS,
    OTLP_AS_LIST,  /* of the parts between semicolons */
    OTLP_AS_BYTES, /* from hexadecimal */
};

struct otlp_label {
    const char *name;
    const char *text; /* NULL for a number */
    int64_t number;
    enum otlp_place place;
    enum otlp_form form;
};

/* For one profile, which must not grow. It borrows all that it is given. */
struct otlp_labeller {
    const struct pprof *profile;
    const char *hostname;                    /* or "" */
    const struct intern_table *program_keys; /* of the labels that programs set on their own samples */
    struct hash_table keys;                  /* what becomes of each */
};

void otlp_labeller_init(struct otlp_labeller *labeller, const struct pprof *profile, const char *hostname,
                        const struct intern_table *program_keys);
void otlp_labeller_clear(struct otlp_labeller *labeller);

/* Returns how many there are. No two in one place have the same name. */
int otlp_labeller_sort(struct otlp_labeller *labeller, size_t sample_index, struct otlp_label labels[OTLP_MAX_LABELS],
                       struct error *error);
