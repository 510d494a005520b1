/* The losses that have no value under [lost] or [overflow], and so no share: they are counted by name. */
#pragma once

#include "report/recording/recording.h"

#define LOSSES_MAX (3 * PROFILE_COUNT + sizeof(struct profiler_counters) / sizeof(uint64_t))

struct loss {
    const char *counter; /* its path below `counters` in batch.json, as in "lock.lost" */
    const char *noun;    /* as in "25 lock samples" */
    uint64_t count;
    unsigned profile; /* the PROFILE_BIT of the collector that counted it, or 0 */
};

struct losses {
    struct loss items[LOSSES_MAX];
    size_t count;
};

/* Those above 0. Counters know nothing of processes or threads, so only the time range applies. */
struct losses losses_of(const struct recording *recording);

/* A list such as "25 lock samples, 3 windows" as a text of the catalog, or 0. It leaves out the collectors of the
 * profiles that are not among `profiles`. */
uint32_t losses_text(const struct recording *recording, unsigned profiles);
