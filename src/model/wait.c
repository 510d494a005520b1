#include "model/wait.h"

#define MAX_SWITCH_SKEW_NS (25 * NS_PER_US)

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
    for (int slot = 0; slot < KEPT_WINDOWS; slot++) {
        if (account->windows[slot].start_ns == start_ns)
            totals = account->windows[slot].totals;
    }
    if (ongoing)
        wait_totals_add(&totals, ongoing, start_ns, end_ns);
    return totals;
}

uint64_t wait_totals_fit(struct wait_totals *totals, uint64_t off_cpu_ns)
{
    uint64_t waited_ns = 0, count = 1; /* for the wait that is still going on */
    for (int kind = 0; kind < WAIT_ENGINE_KINDS; kind++) {
        waited_ns += totals->of[kind].blocked_ns + totals->of[kind].runnable_ns;
        count += totals->of[kind].count;
    }
    uint64_t skew_ns = count * MAX_SWITCH_SKEW_NS;
    uint64_t fitted_ns = MIN(MAX(off_cpu_ns, waited_ns - MIN(skew_ns, waited_ns)), waited_ns + skew_ns);
    uint64_t difference_ns = MAX(fitted_ns, waited_ns) - MIN(fitted_ns, waited_ns);
    /* Each kind's part goes by its number of switches, not by its length. */
    for (int kind = 0; kind < WAIT_ENGINE_KINDS; kind++) {
        struct wait_total *total = &totals->of[kind];
        uint64_t length_ns = total->blocked_ns + total->runnable_ns;
        if (!length_ns || !total->count)
            continue;
        double change_ns = (double)difference_ns * (double)total->count / (double)(count - 1);
        double scale = MAX(0, 1 + (fitted_ns > waited_ns ? change_ns : -change_ns) / (double)length_ns);
        total->blocked_ns = (uint64_t)((double)total->blocked_ns * scale);
        total->runnable_ns = (uint64_t)((double)total->runnable_ns * scale);
    }
    return off_cpu_ns - MIN(fitted_ns, off_cpu_ns);
}
