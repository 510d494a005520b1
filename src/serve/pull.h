/* The profiles under /debug/pprof/. Thread-safe. */
#pragma once

#include "profiler/profiler.h"
#include "serve/pull_route.h"

#define PULL_MAX_SECONDS 3600

struct pull;

/* Before profiler_start. */
struct pull *pull_new(struct profiler *profiler, struct log *log, struct error *error);
void pull_free(struct pull *pull); /* accepts NULL */

/* The caller frees the bytes. Both fail with the code EAGAIN if the profile is not being recorded or too many
 * requests are under way. */
int pull_now(struct pull *pull, const struct pull_route *route, struct blob *gzipped, struct error *error);
/* Exactly the time from now on, wherever windows end. Gives up once an event in `cancels` happens. */
int pull_interval(struct pull *pull, const struct pull_route *route, uint64_t duration_ns,
                  const struct pollfd cancels[2], struct blob *gzipped, struct error *error);
