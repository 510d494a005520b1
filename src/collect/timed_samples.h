/* Puts samples on their set's timeline, from which a batch gets its wakers and chains (batch/wakers.h). */
#pragma once

#include "engine/stream.h"
#include "model/sample_set.h"

/* `wake` is NULL for a wait that has not ended. */
void timed_samples_add_wait(struct sample_set *set, const struct window *window, uint64_t thread_serial,
                            struct sample_key key, const struct wait *wait, const struct wake *wake, double weight);
void timed_samples_add_cpu(struct sample_set *set, const struct sample *sample, struct sample_key key);
/* A SAMPLE_WAKER. */
void timed_samples_add_waker(struct sample_set *set, const struct sample *sample);
