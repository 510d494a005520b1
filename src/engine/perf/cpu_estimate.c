#include "engine/perf/cpu_estimate.h"

/* Until it has run for this long, one interrupt can make the rate anything. */
#define STEADY_NS NS_PER_MS

static uint64_t count_at(const struct cpu_estimate *estimate, uint64_t ran_ns)
{
    double rate =
        estimate->read_ran_ns < STEADY_NS ? 1 : (double)estimate->read_count_ns / (double)estimate->read_ran_ns;
    double count_ns = (double)estimate->read_count_ns + ((double)ran_ns - (double)estimate->read_ran_ns) * rate;
    return (uint64_t)MAX(count_ns, 0);
}

void cpu_estimate_correct(struct cpu_estimate *estimate, uint64_t ran_ns, uint64_t kernel_count_ns, uint64_t lag_ns)
{
    uint64_t expected_ns = count_at(estimate, ran_ns);
    if (!estimate->has_origin)
        estimate->origin_ns = kernel_count_ns - MIN(expected_ns, kernel_count_ns);
    estimate->has_origin = true;
    uint64_t least_ns = kernel_count_ns - MIN(estimate->origin_ns, kernel_count_ns);
    estimate->read_count_ns = MIN(MAX(expected_ns, least_ns), least_ns + lag_ns);
    estimate->read_ran_ns = ran_ns;
}

void cpu_estimate_give_up(struct cpu_estimate *estimate)
{
    estimate->account.first.time_ns = 0;
}

void cpu_estimate_mark(struct cpu_estimate *estimate, struct window_bounds windows, uint64_t ran_ns)
{
    struct cpu_account *account = &estimate->account;
    struct cpu_reading *mark = &account->at_window_start[windows.slot];
    uint64_t start_ns = windows.start_ns[0];
    if (mark->time_ns == start_ns)
        return;
    struct cpu_reading earlier = account->first.time_ns >= windows.start_ns[1]
                                     ? account->first
                                     : account->at_window_start[window_bounds_slot(&windows, 1)];
    *mark = (struct cpu_reading){start_ns, cpu_count_after(earlier, start_ns, count_at(estimate, ran_ns))};
}

struct cpu_account cpu_estimate_account(const struct cpu_estimate *estimate, uint64_t now_ns, uint64_t ran_ns)
{
    struct cpu_account account = estimate->account;
    account.last = (struct cpu_reading){now_ns, count_at(estimate, ran_ns)};
    return account;
}
