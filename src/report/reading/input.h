/* One thing to read: a batch, on disk or in memory, or a file of pprof or folded stacks. Errors name the file. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "model/batch.h"
#include "model/counters.h"
#include "pprof/pprof.h"
#include "report/reading/sample_slices.h"
#include "report/reading/time_range.h"

#define INPUT_MAX_PROFILES 16

/* A batch's place in the run that wrote it. */
struct run_position {
    uint64_t host_hash;
    int64_t seq;
    struct profiler_counters counters; /* since the run began; after run_counters_subtract, since the batch before */
    bool counts_earlier_windows;       /* that batch is not among the inputs */
};

struct report_input {
    char *path;
    bool is_batch;
    bool is_optional;    /* its failure is a warning, as long as something else can be read */
    struct batch *batch; /* borrowed */
    struct blob piped;   /* what a pipe gave, since it cannot be read twice */
    size_t position;     /* among the inputs as they were given */
    int64_t start_ns;    /* 0 where the file does not say */
    int64_t end_ns;
    struct time_range window; /* the same two before a range cut them */
    bool has_times;
    struct run_position run;
};

struct input_contents {
    json_t *manifest; /* NULL for a file */
    struct pprof *profiles[INPUT_MAX_PROFILES];
    enum profile_kind kinds[INPUT_MAX_PROFILES]; /* in a batch; PROFILE_COUNT for a file that is not known */
    size_t profile_count;
    struct sample_slices slices; /* empty unless its times were read */
    int64_t window_start_ns;     /* that those count from */
};

static inline bool input_is_cut(const struct report_input *input)
{
    return input->start_ns != input->window.from_ns || input->end_ns != input->window.to_ns;
}

void input_clear(struct report_input *input);

/* Fills in the times, and a batch's place in its run. */
int input_probe(struct report_input *input, struct error *error);

/* Reads all of it or nothing. With a `type`, leaves out the profiles of a batch that a report on it does not need. */
int input_read(const struct report_input *input, const char *type, struct input_contents *contents,
               struct error *error);
void input_contents_clear(struct input_contents *contents);

/* One file of a batch on disk. The caller frees the bytes, and names the file in an error. */
int input_read_part(const struct report_input *input, const char *name, size_t max_bytes, struct blob *blob,
                    struct error *error);
