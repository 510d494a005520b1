/* Puts samples on their set's timeline, from which a batch gets its times, wakers and chains (batch/wakers.h). */
#pragma once

#include "collect/wait_causes.h"
#include "engine/stream.h"
#include "model/sample_set.h"

/* `wake` is NULL for a wait that has not ended. */
void timed_samples_add_wait(struct sample_set *set, const struct window *window, uint64_t thread_serial,
                            struct sample_key key, const struct wait *wait, const struct wake *wake, double weight,
                            struct paused_part paused);
/* A CPU sample, an allocation or page faults. Weights count only against others of the same key. */
void timed_samples_add(struct sample_set *set, const struct sample *sample, struct sample_key key, uint64_t weight);
/* A SAMPLE_WAKER. */
void timed_samples_add_waker(struct sample_set *set, const struct sample *sample);
