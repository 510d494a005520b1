#include "model/window.h"

#include "model/sample_set.h"

void closed_window_free_sets(struct closed_window *closed)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        sample_set_free(closed->sets[kind]);
        closed->sets[kind] = NULL;
    }
}

struct coverage *closed_window_coverage(const struct closed_window *closed)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (closed->sets[kind])
            return sample_set_coverage(closed->sets[kind]);
    }
    return NULL;
}
