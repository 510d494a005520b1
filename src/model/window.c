#include "model/window.h"

#include "model/sample_set.h"

void closed_window_free_sets(struct closed_window *closed)
{
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        sample_set_free(closed->sets[kind]);
        closed->sets[kind] = NULL;
    }
}
