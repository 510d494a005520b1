/* How a backend that stores series wants a batch cut up and named.
 *
 * A spool's journal counts items in the order that views and the places of labels give them, so a change to either
 * needs a new version of the spool format, or has to leave the items of stored batches in their order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "model/profile_kind.h"

/* Some of one profile's values, under the backend's names. */
struct view {
    const char *name;
    enum profile_kind kind;
    unsigned first_value;
    unsigned value_count;
    struct value_type types[PROFILE_MAX_VALUES]; /* empty keeps the profile's own */
    struct value_type period_type;               /* likewise */
    bool is_state;                               /* the values hold at the window's end, so there is no duration */
    bool is_optional;                            /* never sent empty, since a process may not have been measured so */
};

enum label_place {
    LABEL_DROPPED,
    LABEL_ON_SERIES,
    LABEL_ON_SAMPLES,
    LABEL_ON_SAMPLES_AS_NUMBER, /* of an id in hexadecimal */
};

struct label_rule {
    const char *key; /* NULL in the last rule, which takes every other label but attributes */
    enum label_place place;
    const char *new_key; /* or NULL */
};

enum packing {
    PACKING_ONE_PROFILE, /* a request holds one view of one series */
    PACKING_ONE_SERIES,  /* every view of one series, even an empty one unless it is optional */
    PACKING_MANY_SERIES,
};

struct series_rules {
    const struct view *views; /* in the order of the profiles; touched pages right after another of theirs */
    size_t view_count;
    const struct label_rule *labels;
    /* For the attributes (model/attribute.h) that no rule names. */
    enum label_place series_attributes; /* those that are KEPT_BY_SERIES */
    enum label_place other_attributes;  /* and programs' own labels */
    bool plain_labels;                  /* names of the form [A-Za-z_][A-Za-z0-9_]*, and values that a query can hold */
    enum packing packing;
    size_t max_request_bytes; /* before compression */
    size_t max_request_samples;
    bool needs_distinct_times; /* the server takes two profiles of one series and millisecond for duplicates */
};
