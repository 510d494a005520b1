/* Sorts a sample's labels into those of its series and those that stay on it, under names that the backend takes. */
#pragma once

#include "base/intern_table.h"
#include "deliver/series_rules.h"
#include "pprof/pprof.h"

struct label_placement {
    const struct series_rules *rules;
    char hostname[256];                 /* a label of every series that has none by that name */
    struct intern_table program_labels; /* their keys */
    struct intern_table series;         /* each as in struct piece */
    struct intern_table sample_labels;  /* each an array of struct pprof_label */
};

/* Numbers in the two tables. */
struct placed_labels {
    uint32_t series;
    uint32_t sample_labels;
};

/* Adds the new names to the profile's strings. False when out of memory. */
bool label_placement_sort(struct label_placement *placement, struct pprof *profile, size_t sample_index,
                          struct placed_labels *placed);
void label_placement_clear(struct label_placement *placement);
