/* Finds the inputs under the given paths and puts them in order of time, so that they can be read as a stream. */
#pragma once

#include "base/array.h"
#include "base/log.h"
#include "report/reading/input.h"
#include "report/reading/query.h"

/* As many like messages as a log takes at once. */
#define PLAN_KEPT_FAILURES 5

/* Inputs that cover the same seconds, such as the files of one batch or the batches of several hosts. */
struct plan_window {
    int64_t start_ns;
    int64_t end_ns;
    size_t first_input;
    size_t input_count;
};

/* Why something in a folder was not read. */
enum omission_reason {
    OMITTED_BY_NAME,
    OMITTED_BESIDE_BATCHES,
    OMITTED_TOO_DEEP,
    OMISSION_REASON_COUNT,
};

struct omission {
    size_t count;
    char paths[300]; /* of the first few */
};

/* All zeros is an empty plan. */
struct plan {
    ARRAY_OF(struct report_input) inputs;
    ARRAY_OF(struct plan_window) windows;
    size_t skipped;
    struct error failures[PLAN_KEPT_FAILURES]; /* of the first inputs that were skipped */
    size_t batch_count;
    const struct plan *left_out; /* NULL, or an arranged plan whose inputs this one is not to have */
    struct omission omissions[OMISSION_REASON_COUNT];
};

void plan_clear(struct plan *plan);

/* A file, "-", a batch, or a folder with batches or profiles somewhere below it. */
int plan_add_path(struct plan *plan, const char *path, struct error *error);
/* The batch must outlive the plan. */
int plan_add_batch(struct plan *plan, struct batch *batch, struct error *error);

/* Keeps the inputs in the range, cuts those that have times, and groups them into windows. */
int plan_arrange(struct plan *plan, struct time_bound from, struct time_bound to, struct error *error);

/* Names the inputs that were skipped, and what else in the folders was not read. */
void plan_warn(const struct plan *plan, struct log *log);

/* Returns -1 unless the input is optional, in which case it notes the failure. */
int plan_skip(struct plan *plan, const struct report_input *input, const struct error *failure);
/* For when nothing is left to report on: fills the error with the first failure. */
int plan_explain_failures(const struct plan *plan, struct error *error);
