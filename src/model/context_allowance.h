/* Which samples of a set may keep their context. A busy service gives each sample another, so contexts have room of
 * their own, on top of that for stacks, and they alone suffer when it is full. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How much a context is worth, from the least. */
enum context_claim {
    CONTEXT_NEW,
    CONTEXT_SLOW,   /* of a long wait, or met before: the request that someone will look for */
    CONTEXT_SHARED, /* labels that other samples have, without ids */
};

struct context_allowance {
    size_t max_bytes;
    size_t used_bytes;
    uint32_t *refused; /* digests of some that were turned away; NULL until the first */
};

/* `name` tells one request from another, so that one which keeps coming is taken for slow. */
bool context_allowance_admits(struct context_allowance *allowance, enum context_claim claim, const char *name);
void context_allowance_rest(struct context_allowance *allowance); /* frees its memory; it stays usable */
