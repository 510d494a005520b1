/* The paths under /debug/pprof/. */
#pragma once

#include "serve/profile_sum.h"

enum pull_mode {
    PULL_LAST_WINDOW,
    PULL_CUMULATIVE, /* since the first request, as scrapers expect of Go's names */
    PULL_DELTA,      /* since the previous request */
};

struct pull_route {
    const char *name;
    enum profile_kind kind;
    enum pull_mode mode;             /* without ?seconds */
    const struct profile_part *part; /* NULL for the whole profile */
    const char *help;
};

#define PULL_ROUTE_COUNT 16

/* Ends with one more row, without a name. */
extern const struct pull_route pull_routes[];

struct profile_sum *pull_route_new_sum(const struct pull_route *route);

/* Both give the error the code EAGAIN, and return -1. */
int pull_come_back_later(struct error *error);
int pull_route_refuse_absent(const struct pull_route *route, struct error *error);
