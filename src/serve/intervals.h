/* Answers requests with ?seconds, each for exactly the time from its start on. Thread-safe. */
#pragma once

#include "profiler/profiler.h"
#include "serve/pull_route.h"

struct intervals;

struct intervals *intervals_new(struct profiler *profiler, struct error *error);
void intervals_free(struct intervals *intervals); /* accepts NULL */

/* For each batch, in order. It is lent. */
void intervals_offer(struct intervals *intervals, struct batch *batch);

/* See pull_interval. */
int intervals_run(struct intervals *intervals, const struct pull_route *route, uint64_t duration_ns,
                  const struct pollfd cancels[2], struct blob *gzipped, struct error *error);
