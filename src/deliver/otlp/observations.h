/* A batch as the values that OTLP sends, each of which becomes one Sample. They are the items of its request plan.
 *
 * A spool's journal counts them in this order, so a change to it needs a new version of the spool format: by resource
 * as each first appears, then by sample type, those with a time first, and then as the batch has them.
 *
 * A batch can have many more events than rows, so only its runs are listed, and one run at a time is written out. */
#pragma once

#include "base/intern_table.h"
#include "deliver/otlp/labels.h"
#include "pprof/times.h"

#define OTLP_HOSTNAME_BYTES 256

struct otlp_sample_type {
    enum profile_kind kind;
    unsigned value;                /* among those of a pprof sample */
    struct value_type period_type; /* Pyroscope names a profile after it */
    bool counts_waits;             /* a long wait has no more of it than a short one */
    bool is_state;                 /* the values hold at the window's end */
};

extern const struct otlp_sample_type otlp_sample_types[];

/* The observations of one pprof sample in one sample type: either all that have a time, or the one that has none. */
struct otlp_run {
    uint32_t resource;
    uint32_t row; /* the index of the pprof sample */
    uint32_t first_item;
    uint32_t count;
    uint8_t sample_type;
    bool is_timed;
};

struct otlp_observation {
    const struct otlp_run *run;
    uint64_t time_ns; /* since 1970, if the run is timed */
    int64_t value;    /* never 0 */
};

struct otlp_observations {
    const struct batch *batch;
    uint32_t count;
    char hostname[OTLP_HOSTNAME_BYTES];
    struct intern_table program_keys;
    struct pprof *profiles[PROFILE_COUNT]; /* NULL for one that the batch lacks */
    struct otlp_labeller labellers[PROFILE_COUNT];
    struct times times;
    struct intern_table resources; /* each a packed Resource */
    ARRAY_OF(struct otlp_run) runs;
    const struct otlp_run *open_run; /* or NULL */
    timed_value_list open_values;    /* of its row and sample type */
};

/* The batch must outlive them, and they must not move. Clear them also after a failure. */
int otlp_observations_read(struct otlp_observations *observations, const struct batch *batch, struct error *error);
void otlp_observations_clear(struct otlp_observations *observations);

struct otlp_observation otlp_observations_at(struct otlp_observations *observations, uint32_t item);
/* The first item after `item` that is of another resource, or the count. */
uint32_t otlp_observations_next_resource(const struct otlp_observations *observations, uint32_t item);

/* Whether they belong in one Profile, which has one sample type and either times or none. */
bool otlp_runs_share_profile(const struct otlp_run *one, const struct otlp_run *other);
