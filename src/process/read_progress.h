/* How far the collectors have read. One that has fallen behind still needs the processes and threads that have ended
 * since. Thread-safe; all zeros is ready. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "model/window.h"

struct read_progress {
    atomic_uint profiles;
    _Atomic uint64_t read_until_ns[PROFILE_COUNT];
};

/* Only the profiles of the open window are waited for. */
void read_progress_open_window(struct read_progress *progress, const struct window *window);
void read_progress_note(struct read_progress *progress, enum profile_kind kind, uint64_t horizon_ns);

/* What ended before this time is no longer needed. A collector that is stuck holds it back for a minute at most. */
uint64_t read_progress_horizon(const struct read_progress *progress, uint64_t now_ns);
