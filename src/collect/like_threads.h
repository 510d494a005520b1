/* Which threads do the same kind of work, so that the samples of some can stand for others. */
#pragma once

#include "engine/stream.h"

enum likeness {
    LIKE_IN_ONE_PROCESS,
    LIKE_IN_LIKE_PROCESSES,
    LIKENESS_COUNT,
};

/* Like threads get equal digests. */
void like_threads_describe(const struct sample_origin *origin, uint64_t digests[LIKENESS_COUNT]);
