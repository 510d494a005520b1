/* One collector's stacks and values for one window, still without names. One thread uses it at a time. */
#pragma once

#include <stddef.h>

#include "model/counters.h"

struct sample_set;

struct sample_set *sample_set_new(size_t max_bytes);
void sample_set_free(struct sample_set *set); /* accepts NULL */
size_t sample_set_bytes(const struct sample_set *set);
struct collector_counters *sample_set_counters(struct sample_set *set);
