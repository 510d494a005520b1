/* Gives the samples of a window's profiles their events, from the timelines of its sets. One thread at a time. */
#pragma once

#include "batch/sample_source.h"
#include "batch/thread_history.h"
#include "pprof/times.h"

/* The weights of each list add up to the values of its samples. False when out of memory. */
bool sample_times_make(const struct closed_window *closed, const struct thread_history *history, enum profile_kind kind,
                       const sample_source_list *sources, struct profile_times *times);
