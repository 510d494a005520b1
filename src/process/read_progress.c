#include "process/read_progress.h"

#include "base/macros.h"

#define LONGEST_LAG_NS (60 * NS_PER_S)

void read_progress_open_window(struct read_progress *progress, const struct window *window)
{
    unsigned starting = window->profiles & ~progress->profiles;
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        if (starting & PROFILE_BIT(kind))
            progress->read_until_ns[kind] = window->start_ns;
    }
    progress->profiles = window->profiles;
}

void read_progress_note(struct read_progress *progress, enum profile_kind kind, uint64_t horizon_ns)
{
    progress->read_until_ns[kind] = horizon_ns;
}

uint64_t read_progress_horizon(const struct read_progress *progress, uint64_t now_ns)
{
    uint64_t horizon_ns = now_ns;
    for (int kind = 0; kind < PROFILE_COUNT; kind++) {
        uint64_t read_until_ns = progress->read_until_ns[kind];
        if (progress->profiles & PROFILE_BIT(kind))
            horizon_ns = MIN(horizon_ns, read_until_ns);
    }
    return MAX(horizon_ns, now_ns - MIN(now_ns, LONGEST_LAG_NS));
}
