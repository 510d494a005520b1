/* The profiles under /debug/pprof/. Thread-safe. */
#pragma once

#include "profiler/profiler.h"

#define PULL_MAX_SECONDS 3600

enum pull_mode {
    PULL_LAST_WINDOW,
    PULL_CUMULATIVE, /* since the first request, as scrapers expect of Go's names */
    PULL_DELTA,      /* since the previous request */
};

struct pull_route {
    const char *name;
    enum profile_kind kind;
    enum pull_mode mode;            /* without ?seconds */
    const struct value_type *types; /* NULL for the kind's own */
    const char *help;
};

/* Ends with a row without a name. */
extern const struct pull_route pull_routes[];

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
