#include "model/cpu_account.h"

static struct cpu_reading reading_at(const struct cpu_account *account, uint64_t time_ns)
{
    if (account->first.time_ns >= time_ns)
        return account->first;
    if (account->last.time_ns <= time_ns)
        return account->last;
    for (int i = 0; i < KEPT_WINDOWS; i++) {
        if (account->at_window_start[i].time_ns == time_ns)
            return account->at_window_start[i];
    }
    return (struct cpu_reading){0};
}

struct cpu_use cpu_account_read(const struct cpu_account *account, uint64_t start_ns, uint64_t end_ns)
{
    struct cpu_reading from = reading_at(account, start_ns), to = reading_at(account, end_ns);
    if (!account->first.time_ns || !from.time_ns)
        return (struct cpu_use){0};
    if (!to.time_ns)
        to = (struct cpu_reading){end_ns, account->last.count_ns};
    uint64_t cpu_ns = to.count_ns - MIN(from.count_ns, to.count_ns);
    return (struct cpu_use){true, to.time_ns - MIN(from.time_ns, to.time_ns), MIN(cpu_ns, end_ns - start_ns)};
}
