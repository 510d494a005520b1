/* One thing to read: a batch, on disk or in memory, or a file of pprof or folded stacks. Errors name the file. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "model/batch.h"
#include "pprof/pprof.h"

#define INPUT_MAX_PROFILES 16

struct report_input {
    char *path;
    bool is_batch;
    bool is_optional;    /* its failure is a warning, as long as something else can be read */
    struct batch *batch; /* borrowed */
    struct blob piped;   /* what a pipe gave, since it cannot be read twice */
    size_t position;     /* among the inputs as they were given */
    int64_t start_ns;    /* 0 where the file does not say */
    int64_t end_ns;
};

struct input_contents {
    json_t *manifest; /* NULL for a file */
    struct pprof *profiles[INPUT_MAX_PROFILES];
    size_t profile_count;
};

void input_clear(struct report_input *input);

/* Fills in the times. */
int input_probe(struct report_input *input, struct error *error);

/* Reads all of it or nothing. With a `type`, leaves out the profiles of a batch that a report on it does not need. */
int input_read(const struct report_input *input, const char *type, struct input_contents *contents,
               struct error *error);
void input_contents_clear(struct input_contents *contents);
