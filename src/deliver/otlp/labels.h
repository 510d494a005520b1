/* Sorts a sample's labels into its resource, its attributes and its link, under OpenTelemetry's names. */
#pragma once

#include "base/error.h"
#include "base/hash_table.h"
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

/* For one profile, which must outlive it and not grow. */
struct otlp_labeller {
    const struct pprof *profile;
    const char *hostname;   /* or "" */
    struct hash_table keys; /* what becomes of each */
};

void otlp_labeller_init(struct otlp_labeller *labeller, const struct pprof *profile, const char *hostname);
void otlp_labeller_clear(struct otlp_labeller *labeller);

/* Says that the program set this key, so that it is no part of the resource. False when out of memory. */
bool otlp_labeller_add_program_key(struct otlp_labeller *labeller, const char *key);

/* Returns how many there are. No two in one place have the same name. */
int otlp_labeller_sort(struct otlp_labeller *labeller, size_t sample_index, struct otlp_label labels[OTLP_MAX_LABELS],
                       struct error *error);
