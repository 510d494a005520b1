/* The sampled waits of a window that another profiled thread ended, each with that thread. */
#pragma once

#include "model/sample_set.h"
#include "model/window.h"

struct handoff {
    const struct sample_set *set;
    struct sample_key key;             /* of the wait */
    double waited_ns;                  /* by all the waits that it stands for */
    const struct sample_thread *waker; /* NULL if the window has no sample of it */
};

/* False when out of memory, or as soon as `visit` is. */
bool handoffs_visit(const struct closed_window *closed, bool (*visit)(void *context, const struct handoff *handoff),
                    void *context);
