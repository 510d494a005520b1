/* Divides the rows of waits among the threads that ended them, and writes each part with its labels. One thread at a
 * time. */
#pragma once

#include "batch/holder_names.h"
#include "batch/sample_writer.h"
#include "batch/wakers.h"

struct waker_labels;

/* NULL when out of memory. The wakers and the names outlive it. */
struct waker_labels *waker_labels_new(struct wakers *wakers, struct holder_names *holders);
void waker_labels_free(struct waker_labels *labels); /* accepts NULL */

/* As sample_writer_add, for a count of waits and their time. `row` is the key as the set has it. A lock's wait without
 * a holder gets its releaser for one. */
void waker_labels_write(struct waker_labels *labels, struct sample_writer *writer, struct sample_key row,
                        struct sample_key key, const int64_t *values, const struct derived_attributes *derived);
