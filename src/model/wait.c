#include "model/wait.h"

const char *wait_kind_name(enum wait_kind kind)
{
    static const char *const names[WAIT_KIND_COUNT] = {
        [WAIT_CPU] = "cpu",         [WAIT_LOCK] = "lock", [WAIT_CONDITION] = "condition", [WAIT_DISK] = "disk",
        [WAIT_NETWORK] = "network", [WAIT_POLL] = "poll", [WAIT_TIMER] = "timer",         [WAIT_OTHER] = "other",
    };
    return names[kind];
}

struct wait_totals wait_account_read(const struct wait_account *account, const struct wait *ongoing, uint64_t start_ns,
                                     uint64_t end_ns)
{
    struct wait_totals totals = {0};
    if (account->window_start_ns >= end_ns)
        totals = account->previous;
    else if (account->window_start_ns >= start_ns)
        totals = account->current;
    if (ongoing)
        wait_total_add(&totals.of[wait_totals_index(ongoing->kind)], ongoing, start_ns, end_ns);
    return totals;
}
